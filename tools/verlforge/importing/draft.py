"""The stack that is being written, and what its reader must be told."""

import enum
import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from verlforge.importing.secrets import hidden

_LONGEST_QUOTE = 160


class Kind(enum.Enum):
    TO_DO = "To do: these need your decision, or are missing from the stack"
    DIFFERS = "Translated, with a difference"
    NOT_NEEDED = "Not needed in a stack"


@dataclass(frozen=True)
class Note:
    kind: Kind
    origin: str
    quote: str
    advice: str


@dataclass
class Draft:
    keys: dict[str, Any] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)
    wheels: dict[str, Requirement] = field(default_factory=dict)
    clues: list[str] = field(default_factory=list)
    """Names and settings that may tell the vendor."""

    def add(self, key: str, *values: object) -> None:
        listed = self.keys.setdefault(key, [])
        for value in values:
            if value not in listed:
                listed.append(value)

    def discard(self, key: str, value: object) -> None:
        self.keys[key] = [each for each in self.keys.get(key, []) if each != value]

    def require(self, requirement: Requirement) -> None:
        self.wheels[canonicalize_name(requirement.name)] = requirement

    def note(self, kind: Kind, origin: str, quote: str, advice: str = "") -> None:
        # Hiding comes first, because a text that is cut short may no longer look like a secret.
        quote = _one_line(hidden(quote))
        quote = quote if len(quote) <= _LONGEST_QUOTE else f"{quote[: _LONGEST_QUOTE - 3]}..."
        if (
            note := Note(kind, _one_line(origin), quote, _one_line(hidden(advice)))
        ) not in self.notes:
            self.notes.append(note)


def name_of_server(url: str) -> str:
    """Gives `corp` for pypi.corp.example, as the name of an index or a repository."""
    labels = re.findall(r"[a-z][a-z0-9-]*", urlsplit(url).hostname or "")
    return str(labels[-2:][0]) if labels else "private"


def _one_line(text: str) -> str:
    return "".join(c if c.isprintable() else "?" for c in re.sub(r"\s+", " ", text.strip()))
