"""A developer's own checkouts, which take the place of pinned sources."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from verlforge.archive.entry import Entry
from verlforge.archive.tar import tar_chunks
from verlforge.archive.tree import path_entries
from verlforge.config.native import THIRD_PARTY
from verlforge.core.errors import UserError
from verlforge.core.host.variables import pairs_in
from verlforge.download.worktree import tracked_files

_VARIABLE = "VERLFORGE_CHECKOUTS"


def configured_checkouts(environ: Mapping[str, str]) -> dict[str, Path]:
    """Gives each checkout by the folder of third_party/ that it is for."""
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
                f"give the absolute path of your checkout of {folder}.",
            )
    return checkouts


def checkout_name(folder: str) -> str:
    return f"{folder}.checkout.tar"


def pack_checkout(checkout: Path, target: Path) -> None:
    """Packs it as it is on disk, without what git ignores."""
    with target.open("wb") as output:
        output.writelines(tar_chunks(_entries(checkout, "source")))


def _entries(folder: Path, prefix: str) -> Iterator[Entry]:
    names = tracked_files(folder) if (folder / ".git").exists() else os.listdir(folder)
    for name in sorted(names):
        if (path := folder / name).is_dir() and not path.is_symlink():
            yield from _entries(path, f"{prefix}/{name}")
        elif path.is_symlink() or path.is_file():
            yield from path_entries(path, f"{prefix}/{name}")
