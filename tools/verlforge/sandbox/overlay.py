"""Chooses where a sandbox keeps the changes that a command makes to its root."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from verlforge.core import process
from verlforge.core.files import remove_tree

_IN_MEMORY = ["--tmp-overlay", "/"]


@contextlib.contextmanager
def writable_layer(bubblewrap: Path, scratch: Path | None) -> Iterator[list[str]]:
    """Gives bubblewrap's options for the overlay's top layer, which is discarded afterwards.

    An overlay marks a removed folder with an extended attribute. Before Linux 6.6, tmpfs cannot
    store one, and removing a folder fails with an I/O error, so the layer goes into `scratch`.
    """
    if scratch is None or _kernel() >= (6, 6):
        yield _IN_MEMORY
        return
    folder = Path(tempfile.mkdtemp(dir=scratch))
    try:
        for name in ("empty", "upper", "work"):
            (folder / name).mkdir()
            (folder / name).chmod(0o755)  # The root folder takes the mode of `upper`.
        empty, on_disk = folder / "empty", ["--overlay", f"{folder}/upper", f"{folder}/work"]
        # Not every disk can hold an overlay's top layer; a container's own overlay cannot.
        trial = ["--unshare-user", "--ro-bind", "/", "/", "--overlay-src", str(empty), *on_disk]
        works = process.run([bubblewrap, *trial, empty, "/bin/sh", "-c", ":"]).status == 0
        yield [*on_disk, "/"] if works else _IN_MEMORY
    finally:
        remove_tree(folder)


def _kernel() -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
