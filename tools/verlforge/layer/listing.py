"""A layer's file list, and the rule that a path has one content."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from verlforge.errors import UserError

_SHOWN_CONFLICTS = 10


class Listed(NamedTuple):
    path: str
    kind: str
    mode: int
    size: int
    content: str
    """A file's SHA-256 or a symbolic link's target. Empty for a folder."""
    owner: str


def read_listing(path: Path) -> Iterator[Listed]:
    with path.open(encoding="utf-8") as lines:
        yield from (Listed(*json.loads(line)) for line in lines)


class Owners:
    """Remembers what each path holds, and collects the claims that disagree."""

    def __init__(self) -> None:
        self._claims: dict[str, tuple[str, str]] = {}
        self._conflicts: list[str] = []

    def content_of(self, path: str) -> str | None:
        return self._claims[path][0] if path in self._claims else None

    def claim(self, listed: Listed) -> None:
        content, owner = self._claims.setdefault(listed.path, (listed.content, listed.owner))
        # Bytecode differs only where its source does, and that is reported.
        if content != listed.content and "/__pycache__/" not in listed.path:
            self._conflicts.append(f"/{listed.path}: {owner} and {listed.owner}")

    def check(self, stack_file: str) -> None:
        if not self._conflicts:
            return
        lines = self._conflicts[:_SHOWN_CONFLICTS]
        if more := len(self._conflicts) - len(lines):
            lines.append(f"and {more} more")
        raise UserError(
            "\n    ".join(["two packages own one path, with different content:", *lines]),
            f"in {stack_file}, drop one of the two packages, or list the path under `prune` for "
            "the package that should give way.",
        )


def check_owners(listings: Iterable[Iterable[Listed]], stack_file: str) -> None:
    owners = Owners()
    for listing in listings:
        for listed in listing:
            owners.claim(listed)
    owners.check(stack_file)
