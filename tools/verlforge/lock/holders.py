"""What the Python and the conda packages share in saying what holds a version."""

import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Protocol

from verlforge.lock.context import Upgrade
from verlforge.lock.stack_lines import StackLine

_WIDTH = 92
_MAX_QUOTED_LINES = 12
_MAX_LISTED = 8


class Facts(Protocol):
    """The answers of one ecosystem's resolver about the packages of one image."""

    kind: str
    versions: dict[str, str]

    @property
    def requirers(self) -> Mapping[str, Sequence[str]]: ...
    def asked_for(self) -> list[str]: ...
    def newest(self, names: Iterable[str], within_own_limits: bool = False) -> dict[str, str]: ...
    def is_newer(self, version: str, than: str) -> bool: ...
    def after(self, upgrade: Upgrade) -> Mapping[str, str]: ...
    def limits(self, name: str) -> list[StackLine]: ...
    def holders(self, name: str, newest: str) -> list[str]: ...


def moves(name: str, newest: str, before: Mapping[str, str], after: Mapping[str, str]) -> str:
    """Explains a release that the resolver passed over, although it would take it if asked."""
    moved = [
        f"{n} {v} -> {after[n]}" for n, v in before.items() if n != name and after.get(n, v) != v
    ]
    cost = f" That would also change {listed(moved)}." if moved else ""
    return f"You get {newest} if the stack asks for `{name}>={newest}`.{cost}"


def quoted(title: str, lines: Iterable[str]) -> str:
    """Indents a resolver's own explanation below a title, and cuts off a long one."""
    wrapped = [
        part for line in lines for part in textwrap.wrap(line, _WIDTH, break_on_hyphens=False)
    ]
    if len(wrapped) > _MAX_QUOTED_LINES:
        wrapped[_MAX_QUOTED_LINES - 3 : -2] = ["..."]
    return "\n  ".join([title, *wrapped])


def listed(items: Sequence[str]) -> str:
    more = len(items) - _MAX_LISTED
    return ", ".join(items[:_MAX_LISTED]) + f" and {more} more" * (more > 0)


def indented(texts: Iterable[str], depth: int = 1) -> Iterator[str]:
    return (textwrap.indent(text, "  " * depth) for text in texts)
