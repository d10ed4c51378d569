"""A developer's own checkouts, which take the place of pinned sources."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from verlforge.archive.entry import Entry
from verlforge.archive.tar import tar_chunks
from verlforge.archive.tree import path_entries
from verlforge.config.definition import THIRD_PARTY
from verlforge.core import process
from verlforge.core.errors import UserError
from verlforge.core.host.variables import pairs_in

_VARIABLE = "VERLFORGE_CHECKOUTS"


def configured_checkouts(environ: Mapping[str, str]) -> dict[str, Path]:
    """By folder of third_party/."""
    checkouts = {}
    for folder, text in pairs_in(environ, _VARIABLE, "PACKAGE=PATH").items():
        known = sorted(path.parent.name for path in THIRD_PARTY.glob("*/BUILD.bazel"))
        if folder not in known:
            raise UserError(
                f"{_VARIABLE} names {folder}, which is not in {THIRD_PARTY}/.",
                f"name one of {', '.join(known)}.",
            )
        checkouts[folder] = Path(os.path.expanduser(text))
        if not (checkouts[folder].is_absolute() and checkouts[folder].is_dir()):
            raise UserError(
                f"{_VARIABLE}: {text} is not the absolute path of a folder.",
                f"give that of your checkout of {folder}.",
            )
    return checkouts


def pack_checkout(checkout: Path, target: Path) -> None:
    """As it is on disk, without what git ignores."""
    with target.open("wb") as output:
        output.writelines(tar_chunks(_entries(checkout, "source")))


def _entries(folder: Path, prefix: str) -> Iterator[Entry]:
    if (folder / ".git").exists():
        command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
        listing = process.run(command, cwd=folder).check(
            f"git cannot list the files of {folder}", "check that `git status` works there."
        )
        names = {name.rstrip("/") for name in listing.split("\0") if name}
    else:
        names = set(os.listdir(folder))
    for name in sorted(names):
        if (path := folder / name).is_dir() and not path.is_symlink():
            yield from _entries(path, f"{prefix}/{name}")
        elif path.is_symlink() or path.is_file():
            yield from path_entries(path, f"{prefix}/{name}")
