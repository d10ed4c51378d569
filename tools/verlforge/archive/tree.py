"""Writes entries into a folder, and reads them back."""

import os
import posixpath
from collections.abc import Iterable, Iterator
from pathlib import Path

from verlforge.archive.entry import (
    EPOCH,
    Entry,
    Kind,
    MalformedPackageError,
    plain_mode,
    read_chunks,
)


def unpacked_mode(mode: int, is_folder: bool) -> int:
    """A tree has no setuid or setgid bit, and its owner can read and remove all of it."""
    return mode & 0o1777 | 0o700 if is_folder else mode & 0o777 | 0o400


class TreeWriter:
    """Gives the same tree for any user and umask, and never writes through a symlink."""

    def __init__(self, folder: Path) -> None:
        self._base = os.fspath(folder)
        self._folders = {""}
        os.makedirs(folder, exist_ok=True)
        os.chmod(folder, 0o755)

    def write(self, entries: Iterable[Entry]) -> None:
        """A later entry replaces an earlier one of the same path."""
        for entry in entries:
            self._make_folder(posixpath.dirname(entry.path))
            path = f"{self._base}/{entry.path}"
            if entry.kind is Kind.FOLDER:
                self._make_folder(entry.path)
                os.chmod(path, unpacked_mode(entry.mode, True))
                continue
            if entry.path in self._folders:
                raise MalformedPackageError(f"/{entry.path} is a folder and also a file")
            if os.path.lexists(path):
                os.unlink(path)
            self._create(entry, path)
            os.utime(path, (EPOCH, EPOCH), follow_symlinks=False)

    def _create(self, entry: Entry, path: str) -> None:
        if entry.kind is Kind.SYMLINK:
            os.symlink(entry.target, path)
        elif entry.kind is Kind.HARDLINK:
            target = f"{self._base}/{entry.target}"
            if posixpath.dirname(entry.target) not in self._folders or not os.path.lexists(target):
                raise MalformedPackageError(f"/{entry.path} links to the absent /{entry.target}")
            os.link(target, path, follow_symlinks=False)
        else:
            with open(path, "wb") as output:
                output.writelines(entry.chunks)
            os.chmod(path, unpacked_mode(entry.mode, False))

    def _make_folder(self, folder: str) -> None:
        if folder in self._folders:
            return
        self._make_folder(posixpath.dirname(folder))
        try:
            os.mkdir(path := f"{self._base}/{folder}")
        except FileExistsError:
            raise MalformedPackageError(f"/{folder} is a file or link and also a folder") from None
        os.chmod(path, 0o755)
        self._folders.add(folder)


def folder_entries(folder: Path, prefix: str) -> Iterator[Entry]:
    """Yields a folder's files and links in a fixed order, with `prefix` in place of its path."""
    for path in sorted(folder.iterdir()):
        yield from path_entries(path, f"{prefix}/{path.name}")


def path_entries(path: Path, name: str) -> Iterator[Entry]:
    if path.is_symlink():
        yield Entry(name, Kind.SYMLINK, 0o777, target=os.readlink(path))
    elif path.is_dir():
        yield from folder_entries(path, name)
    elif path.is_file():  # FIFOs and sockets are left out, since reading one could block.
        status = path.stat()
        with path.open("rb") as stream:
            mode = plain_mode(status.st_mode)
            yield Entry(name, Kind.FILE, mode, status.st_size, read_chunks(stream))
