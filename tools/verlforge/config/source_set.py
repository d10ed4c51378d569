"""The choice between the default files and those of --config=upstream."""

from __future__ import annotations

import enum
import os
from pathlib import Path


class SourceSet(enum.Enum):
    DEFAULT = "default"
    UPSTREAM = "upstream"

    @classmethod
    def configured(cls) -> SourceSet:
        """Returns the set that --config=upstream, or its absence, gave a repository rule."""
        return cls.UPSTREAM if os.environ.get("VERLFORGE_SOURCES") == "upstream" else cls.DEFAULT

    def own(self, file: Path) -> Path:
        """Returns this set's version of a path, such as stack.upstream.yaml for stack.yaml."""
        return file if self is SourceSet.DEFAULT else file.with_suffix(f".upstream{file.suffix}")

    def serving(self, file: Path) -> SourceSet:
        """Returns this set if it has its own version of the file, and otherwise the default."""
        return self if self.own(file).is_file() else SourceSet.DEFAULT

    def lock_command(self, name: str) -> str:
        config = " --config=upstream" * (self is SourceSet.UPSTREAM)
        return f"`tools/bazel run{config} //tools:lock -- {name}`"

    def how_to_lock(self, name: str) -> str:
        """Returns the fix for a lock that does not exist yet."""
        if self is SourceSet.DEFAULT:
            return f"run {self.lock_command(name)}"
        return (
            f"on a machine that reaches the upstream servers, run {self.lock_command('all')} "
            f"(or `{name}` in place of `all`, for this one alone)"
        )
