"""Lets another workspace use verlforge's stacks and packages as if they were its own."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

VERLFORGE = Path(__file__).resolve().parents[3]


@contextlib.contextmanager
def inside(workspace: Path) -> Iterator[bool]:
    """Makes the workspace the working directory, and says whether it is another one than ours.

    For another one, that is a folder of links: to its own stacks and packages, and to those of
    verlforge's whose names it does not use.
    """
    workspace = workspace.resolve()
    if workspace == VERLFORGE:
        with contextlib.chdir(workspace):
            yield False
        return
    with tempfile.TemporaryDirectory() as view, contextlib.chdir(view):
        Path("ci").symlink_to(workspace / "ci")
        for top in ("images", "third_party"):
            Path(top).mkdir()
            folders = {f.name: f for at in (VERLFORGE, workspace) for f in at.glob(f"{top}/*/")}
            for name, folder in folders.items():
                Path(top, name).symlink_to(folder)
        yield True


def is_borrowed(folder: Path) -> bool:
    """Whether another workspace has this folder of images/ or third_party/ from verlforge."""
    return folder.is_symlink() and folder.readlink() == VERLFORGE / folder


def label_prefix(folder: Path) -> str:
    """What the labels of that folder's targets start with."""
    return "@verlforge" * is_borrowed(folder)
