"""One pinned model or data set."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class PinnedFile:
    path: str
    size: int
    sha256: str


@dataclass(frozen=True)
class Pin:
    kind: str
    """Either `model` or `dataset`."""
    name: str
    """The name on the hub, Org/Name."""
    commit: str
    files: list[PinnedFile]

    @property
    def tree_path(self) -> str:
        """The folder of these files, relative to a test's HOME."""
        return f"{self.kind}s/{self.name}"

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> Pin:
        return cls(**{**record, "files": [PinnedFile(**file) for file in record["files"]]})
