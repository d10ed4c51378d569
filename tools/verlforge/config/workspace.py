"""Lets another workspace use verlforge's stacks and packages as if they were its own."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

VERLFORGE = Path(__file__).resolve().parents[3]
SHARED_FOLDERS = ("images", "third_party")
"""Another workspace sees verlforge's entries of these folders beside its own."""
_ENTERED: list[Path] = []
_WATCHED: set[Path] = set()


@contextlib.contextmanager
def inside(workspace: Path) -> Iterator[bool]:
    """Changes into a workspace, and yields whether it is a user's rather than verlforge's own.

    For a user's workspace, the working directory is a view: a temporary folder of links to the
    user's files, and to those stacks and packages of verlforge whose names the user has not taken.
    """
    _ENTERED.append(workspace := workspace.resolve())
    try:
        with _view_of(workspace) as is_another:
            yield is_another
    finally:
        _ENTERED.pop()


@contextlib.contextmanager
def _view_of(workspace: Path) -> Iterator[bool]:
    if workspace == VERLFORGE:
        with contextlib.chdir(workspace):
            yield False
        return
    with tempfile.TemporaryDirectory() as view, contextlib.chdir(view):
        for name in {"ci", *os.listdir(workspace)}.difference(SHARED_FOLDERS):
            Path(name).symlink_to(workspace / name)
        for top in SHARED_FOLDERS:
            Path(top).mkdir()
            folders = {f.name: f for at in (VERLFORGE, workspace) for f in at.glob(f"{top}/*/")}
            for name, folder in folders.items():
                Path(top, name).symlink_to(folder)
        yield True


def real_path(path: Path) -> Path:
    """Returns where a path of the working directory lies once its view is gone."""
    if is_borrowed(Path(*path.parts[:2])):
        return VERLFORGE / path
    return (_ENTERED[-1] if _ENTERED else Path.cwd()) / path


def watched(path: Path) -> Path:
    """Notes a file or folder, present or not, so that Bazel plans again when it changes."""
    _WATCHED.add(real_path(path))
    return path


def watched_paths() -> list[str]:
    return sorted(map(str, _WATCHED))


def is_borrowed(folder: Path) -> bool:
    """Says whether a folder in the view of a user's workspace is one of verlforge's own."""
    return folder.is_symlink() and folder.readlink() == VERLFORGE / folder
