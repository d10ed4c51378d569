"""Lets another workspace use verlforge's stacks and packages as if they were its own."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

VERLFORGE = Path(__file__).resolve().parents[3]
SHARED_FOLDERS = ("images", "third_party")
"""Another workspace sees verlforge's entries of these folders beside its own."""


@contextlib.contextmanager
def inside(workspace: Path) -> Iterator[bool]:
    """Changes into a workspace, and yields whether it is a user's rather than verlforge's own.

    For a user's workspace, the working directory is a view: a temporary folder of links to the
    user's stacks and packages, and to those of verlforge whose names the user has not taken.
    """
    workspace = workspace.resolve()
    if workspace == VERLFORGE:
        with contextlib.chdir(workspace):
            yield False
        return
    with tempfile.TemporaryDirectory() as view, contextlib.chdir(view):
        Path("ci").symlink_to(workspace / "ci")
        for top in SHARED_FOLDERS:
            Path(top).mkdir()
            folders = {f.name: f for at in (VERLFORGE, workspace) for f in at.glob(f"{top}/*/")}
            for name, folder in folders.items():
                Path(top, name).symlink_to(folder)
        yield True


def is_borrowed(folder: Path) -> bool:
    """Says whether a folder in the view of a user's workspace is one of verlforge's own."""
    return folder.is_symlink() and folder.readlink() == VERLFORGE / folder
