"""What a check reports."""

from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase

from verlforge.config.audit import Check, Waiver

IMAGE = "(the image)"
"""Stands for the package in a finding about the whole."""
_SHOWN = 3


@dataclass(frozen=True, order=True)
class Finding:
    check: Check
    package: str
    file: str
    cause: str
    fix: str
    doubtful: bool = False
    """Whether a healthy image could have it too. It is then a warning, which does not fail."""

    @property
    def text(self) -> str:
        return f"[{self.check}] {self.package}: {self.file}\n  {self.cause}\n  Fix: {self.fix}"

    def is_covered_by(self, waiver: Waiver, pattern: str) -> bool:
        return (
            waiver.check == self.check
            and fnmatchcase(self.package, waiver.package)
            and fnmatchcase(f"{self.file}: {self.cause}", f"*{pattern}*")
        )


@dataclass(frozen=True, order=True)
class Note:
    """A note names something that the audit did not check. It does not fail the audit."""

    check: Check
    package: str
    text: str
    optional: bool = False
    """Whether it is an optional part that is absent. Otherwise it could not be checked."""


Result = Finding | Note


def some(names: Iterable[str]) -> str:
    """Lists the first few names, and says how many more there are."""
    ordered = sorted(set(names))
    more = len(ordered) - _SHOWN
    return ", ".join(ordered[:_SHOWN]) + f" and {more} more" * (more > 0)
