"""The error for a file of Bazel's that has changed without Bazel noticing."""

from __future__ import annotations

from pathlib import Path

from verlforge.core.errors import UserError


class DamagedOutputError(UserError):
    def __init__(self, file: Path) -> None:
        super().__init__(
            f"{file.resolve()} no longer has the hash that it was built with.",
            "delete that file, and run this again. Bazel then makes it anew.",
        )
