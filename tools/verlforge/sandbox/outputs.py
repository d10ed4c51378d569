"""Reads what a sandboxed command wrote, without trusting its paths or links."""

import stat
from pathlib import Path

from verlforge.core.errors import UserError


def output_file(folder: Path, relative: str) -> Path | None:
    """Returns a regular file below `folder`, or None if it is absent.

    Outside the sandbox, a link would lead to this machine's files, and a FIFO would block forever.
    """
    return _output(folder, relative, stat.S_IFREG)


def output_folder(folder: Path, relative: str) -> Path | None:
    """Returns a folder below `folder`, or None if it is absent."""
    return _output(folder, relative, stat.S_IFDIR)


def _output(folder: Path, relative: str, wanted: int) -> Path | None:
    fix = "make the build or test write a plain file or folder there, for example with `cp -L`."
    path, names = folder, relative.split("/")
    if not names[0] or ".." in names or "\0" in relative:
        raise UserError(f"the sandbox's output {relative!r} lies outside its folder.", fix)
    for depth, name in enumerate(names, 1):
        path /= name
        try:
            kind = stat.S_IFMT(path.lstat().st_mode)
        except FileNotFoundError:
            return None
        if kind != (wanted if depth == len(names) else stat.S_IFDIR):
            raise UserError(
                f"cannot read the sandbox's output {relative}: "
                f"{name} is a symbolic link or the wrong kind of file.",
                fix,
            )
    return path
