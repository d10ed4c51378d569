"""Brings files from anywhere in the workspace to the targets, through the repository of plans.

That needs no BUILD file beside them, and it keeps their modes and links, which Bazel would not.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pathspec import GitIgnoreSpec

from verlforge.archive.entry import Entry, Kind
from verlforge.archive.tar import write_tar
from verlforge.archive.tree import path_entries
from verlforge.config.ignore_patterns import IgnorePatterns
from verlforge.config.workspace import real_path, watched

# Tools leave these in a project's folder. A stale `build` folder would get into the wheel.
_LEFT_BY_TOOLS = GitIgnoreSpec.from_lines(
    [".git", "__pycache__/", "*.egg-info/", ".*_cache/", ".tox/", ".venv/", "/build/", "/bazel-*"]
)
# Locking a stack must not rebuild a project that lies at the top of the workspace.
_BAZELS = GitIgnoreSpec.from_lines(["/images/*/lock*.json", "/MODULE.bazel.lock"])
_Rules = Sequence[tuple[Path, GitIgnoreSpec]]


@dataclass
class WorkspaceFiles:
    """Each method writes a file into `folder` and returns its name. Names depend only on paths."""

    folder: Path | None = None
    """With None, nothing is written."""
    names: set[str] = field(default_factory=set)

    def file(self, path: Path) -> str:
        return self._add(path, ".file", lambda target: shutil.copyfile(watched(path), target))

    def project(self, path: Path) -> str:
        """Packs a project's folder, without what .gitignore files and common tools leave out."""
        rules = [(path, _LEFT_BY_TOOLS), (Path(), _BAZELS)]
        rules += [rule for above in reversed(path.parents) for rule in _ignored_in(above)]
        return self._add(path, ".tar", lambda to: write_tar(to, _entries(path, "source", rules)))

    def copied(self, path: Path, exclude: Sequence[str]) -> str:
        """Packs a file or folder as COPY takes it, under the name `source`."""

        def entries() -> Iterator[Entry]:
            if (real := real_path(watched(path))).is_dir():
                yield Entry("source", Kind.FOLDER, 0o755)
                yield from _copied(path, "", IgnorePatterns(exclude))
            else:
                yield from path_entries(real.resolve(), "source")

        variant = hashlib.sha256(json.dumps(list(exclude)).encode()).hexdigest()[:8]
        return self._add(path, f".{variant}.tar", lambda to: write_tar(to, entries()))

    def _add(self, path: Path, ending: str, write: Callable[[Path], object]) -> str:
        name = hashlib.sha256(os.fsencode(path)).hexdigest()[:12] + ending
        if self.folder and name not in self.names:
            write(self.folder / name)
        self.names.add(name)
        return name


def _copied(folder: Path, below: str, patterns: IgnorePatterns) -> Iterator[Entry]:
    for name in sorted(os.listdir(real_path(watched(folder)))):
        real, inside = real_path(path := folder / name), below + name
        if folder == Path() and name.startswith("bazel-") and real.is_symlink():
            continue  # Bazel's own links name a folder of this machine.
        is_kept = not patterns.leave_out(inside)
        if real.is_dir() and not real.is_symlink():
            if is_kept:
                yield Entry(f"source/{inside}", Kind.FOLDER, 0o755)
            if is_kept or patterns.has_exceptions:
                yield from _copied(path, f"{inside}/", patterns)
        elif is_kept:
            yield from path_entries(real_path(watched(path)), f"source/{inside}")


def _ignored_in(folder: Path) -> _Rules:
    if not (file := watched(folder / ".gitignore")).is_file():
        return []
    return [(folder, GitIgnoreSpec.from_lines(file.read_text("utf-8-sig", "replace").splitlines()))]


def _entries(folder: Path, prefix: str, rules: _Rules) -> Iterator[Entry]:
    rules = [*rules, *_ignored_in(folder)]
    for name in sorted(os.listdir(real_path(watched(folder)))):
        real = real_path(path := folder / name)
        is_folder = real.is_dir() and not real.is_symlink()
        verdicts = (
            spec.check_file(f"{path.relative_to(top)}{'/' * is_folder}").include
            for top, spec in reversed(rules)
        )
        # As in git, the nearest rule that matches decides.
        if next((verdict for verdict in verdicts if verdict is not None), False):
            continue
        if is_folder:
            yield from _entries(path, f"{prefix}/{name}", rules)
        else:
            yield from path_entries(real_path(watched(path)), f"{prefix}/{name}")
