"""A Dockerfile's build context, and what its .dockerignore leaves out."""

import fnmatch
import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from verlforge.config.ignore_patterns import IgnorePatterns, checked_pattern
from verlforge.core.errors import UserError
from verlforge.importing.options import UntranslatableError


@dataclass(frozen=True)
class Context:
    workspace: Path
    folder: Path
    ignored: Sequence[str]
    """The patterns of .dockerignore."""

    @classmethod
    def of(cls, workspace: Path, folder: Path, dockerfile: Path) -> "Context":
        files = [Path(f"{dockerfile}.dockerignore"), folder / ".dockerignore"]
        file, patterns = next(filter(Path.is_file, files), None), []
        text = file.read_text("utf-8-sig", "replace") if file else ""
        for number, line in enumerate(text.splitlines(), 1):
            if line.strip("!/. \t") and not line.startswith(("#", "../")):
                try:
                    patterns.append(checked_pattern(normal_pattern(line.strip())))
                except ValueError as error:
                    raise UserError(f"{file}:{number}: {error}.", "correct the line.") from None
        return cls(workspace, folder, patterns)

    def matches(self, pattern: str) -> list[Path]:
        """Returns the files and folders that a source of COPY names."""
        found = [self.folder]
        for part in filter(None, posixpath.normpath(f"/{pattern}").split("/")):
            found = [
                folder / name
                for folder in found
                if os.path.isdir(folder)
                for name in sorted(os.listdir(folder))
                if name == part or fnmatch.fnmatchcase(name, part.replace("[^", "[!"))
            ]
        return [path for path in found if path.exists() and self._is_sent(path)]

    def _is_sent(self, path: Path) -> bool:
        name = "/".join(path.relative_to(self.folder).parts)
        if not name or not is_excluded(self.ignored, name):
            return True
        return path.is_dir() and any(pattern[0] == "!" for pattern in self.ignored_in(path))

    def ignored_in(self, folder: Path) -> list[str]:
        """Returns the patterns as they apply to the contents of one folder."""
        patterns = list(self.ignored)
        for name in folder.relative_to(self.folder).parts:
            patterns = [each for pattern in patterns for each in _below(pattern, name)]
        while patterns and (patterns[0][0] == "!" or "!**" in patterns):
            del patterns[0]
        return patterns

    def label(self, path: Path) -> str:
        if not path.is_relative_to(self.workspace):
            raise UntranslatableError(
                "Its files are outside the workspace, where a stack cannot name them. Move them "
                "in, and import again with --context."
            )
        name = "/".join(path.relative_to(self.workspace).parts)
        if re.search(r"[:\\\n]", name):
            raise UntranslatableError("Bazel cannot name a file with : or \\. Rename it.")
        return f"//:{name}" if "/" not in name and not path.is_dir() else f"//{name}"


def normal_pattern(pattern: str) -> str:
    path = posixpath.normpath(pattern.removeprefix("!").strip()).lstrip("/")
    return "!" * pattern.startswith("!") + re.sub(r"(?<![^/])\*\*(?=[^/*])", "**/*", path)


def escaped(path: str) -> str:
    """Returns the pattern for just one path."""
    return re.sub(r"([*?\[\\]|^!)", r"\\\1", path)


def is_excluded(patterns: Sequence[str], path: str) -> bool:
    return IgnorePatterns(patterns).leave_out(path)


def _below(pattern: str, name: str) -> Iterator[str]:
    sign = "!" * pattern.startswith("!")
    first, _, rest = pattern.removeprefix("!").partition("/")
    if first == "**":
        yield pattern
        yield from _below(sign + rest, name) if rest else ()
    elif is_excluded([first], name):
        yield sign + (rest or "**")
