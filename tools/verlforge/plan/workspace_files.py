"""Brings files from anywhere in the workspace to the targets, through a repository of their own.

That needs no BUILD file beside them, and it keeps their modes and links, which Bazel would not.
The planner only lists them, so that editing one plans nothing again. The arguments are that
repository's folder and the planner's list.
"""

import errno
import hashlib
import json
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pathspec import GitIgnoreSpec

from verlforge.archive.entry import Entry, Kind
from verlforge.archive.tar import write_tar
from verlforge.archive.tree import path_entries
from verlforge.config.ignore_patterns import IgnorePatterns
from verlforge.config.workspace import inside, real_path, watched, watched_paths
from verlforge.core.errors import UserError, run_main
from verlforge.plan.starlark import as_json

# Tools leave these in a project's folder. A stale `build` folder would get into the wheel.
_LEFT_BY_TOOLS = GitIgnoreSpec.from_lines(
    [".git", "__pycache__/", "*.egg-info/", ".*_cache/", ".tox/", ".venv/", "/build/", "/bazel-*"]
)
# Locking a stack must not rebuild a project that lies at the top of the workspace.
_BAZELS = GitIgnoreSpec.from_lines(["/images/*/lock*.json", "/MODULE.bazel.lock"])
_Rules = Sequence[tuple[Path, GitIgnoreSpec]]


@dataclass(frozen=True)
class Request:
    kind: Literal["file", "project", "copy"]
    path: str
    exclude: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        """It does not depend on any file's content."""
        variant = hashlib.sha256(json.dumps(self.exclude).encode()).hexdigest()[:8]
        ending = {"file": ".file", "project": ".tar", "copy": f".{variant}.tar"}[self.kind]
        return hashlib.sha256(os.fsencode(self.path)).hexdigest()[:12] + ending

    def write(self, folder: Path) -> None:
        path, target = Path(self.path), folder / self.name
        if self.kind == "file":
            shutil.copyfile(watched(path), target)
        elif self.kind == "project":
            write_tar(target, _project(path))
        else:
            write_tar(target, _copy(path, self.exclude))


def _project(path: Path) -> Iterator[Entry]:
    """Packs a project's folder, without what .gitignore files and common tools leave out."""
    rules = [(path, _LEFT_BY_TOOLS), (Path(), _BAZELS)]
    rules += [rule for above in reversed(path.parents) for rule in _ignored_in(above)]
    return _entries(path, "source", rules)


def _copy(path: Path, exclude: Sequence[str]) -> Iterator[Entry]:
    """Packs a file or folder as COPY takes it, under the name `source`."""
    if (real := real_path(watched(path))).is_dir():
        yield Entry("source", Kind.FOLDER, 0o755)
        yield from _copied(path, "", IgnorePatterns(exclude))
    else:
        yield from path_entries(real.resolve(), "source")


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


def main() -> None:
    repository, errors = Path(sys.argv[1]), {}
    requests = [Request(**fields) for fields in json.loads(Path(sys.argv[2]).read_bytes())]
    with inside(Path.cwd()):
        for request in requests:
            try:
                request.write(repository)
            except OSError as error:  # Only the targets that need these files fail.
                (repository / request.name).unlink(missing_ok=True)
                errors[request.name] = str(_unreadable(request, error))
    files = [request.name for request in requests if request.name not in errors]
    found = {"errors": errors, "files": files, "watched": watched_paths()}
    sys.stdout.buffer.write(os.fsencode(as_json(found)))


def _unreadable(request: Request, error: OSError) -> UserError:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        raise error  # No edit of the workspace would make Bazel try again.
    return UserError(
        f"{request.path} cannot be packed: {error}.",
        "give your user access to that path, or leave it out with .gitignore or `exclude`.",
    )


if __name__ == "__main__":
    run_main(main)
