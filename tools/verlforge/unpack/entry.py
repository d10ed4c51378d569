"""One path that a package installs."""

from __future__ import annotations

import enum
import posixpath
import tarfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from verlforge.files import CHUNK_SIZE

EPOCH = 946684800
"""The time of every file and the clock of every build: 2000-01-01. Zip files begin in 1980."""


class MalformedPackageError(Exception):
    """An archive does not follow its format."""


class Kind(enum.Enum):
    FILE = "file"
    FOLDER = "folder"
    SYMLINK = "symlink"
    HARDLINK = "hardlink"


@dataclass(frozen=True)
class Deflated:
    """Where an archive holds a file's content as a raw deflate stream."""

    archive: Path
    offset: int
    length: int
    crc32: int


@dataclass(frozen=True)
class Entry:
    path: str
    """Normalised, and relative to the root of the file system."""
    kind: Kind = Kind.FILE
    mode: int = 0o644
    size: int = 0
    chunks: Iterable[bytes] = ()
    """The content. It can be read once, and only before the next entry is taken."""
    target: str = ""
    uid: int = 0
    gid: int = 0
    deflated: Deflated | None = None


def file_entry(path: str, content: bytes, mode: int = 0o644) -> Entry:
    return Entry(path, mode=mode, size=len(content), chunks=(content,))


def plain_mode(mode: int) -> int:
    """Drops the traces of the packager's umask."""
    return 0o755 if mode & 0o111 else 0o644


def relative_path(name: str) -> str:
    """Normalises an archive member's name. The root itself gives an empty string."""
    path = posixpath.normpath(name.lstrip("/") or ".")
    if path == ".." or path.startswith("../"):
        raise MalformedPackageError(f"the path {name} leads outside the package")
    return "" if path == "." else path


def read_chunks(stream: IO[bytes]) -> Iterator[bytes]:
    while chunk := stream.read(CHUNK_SIZE):
        yield chunk


def tar_entries(stream: IO[bytes]) -> Iterator[Entry]:
    """Reads an uncompressed tar stream that may only seek forwards. Device nodes are left out."""
    with tarfile.open(fileobj=stream, mode="r:") as archive:
        while member := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]  # Keeps memory flat.
            if (path := relative_path(member.name)) and not member.isdev():
                yield _entry(path, member, archive)


def _entry(path: str, member: tarfile.TarInfo, archive: tarfile.TarFile) -> Entry:
    mode, uid, gid = member.mode & 0o7777, member.uid, member.gid
    if member.issym():
        return Entry(path, Kind.SYMLINK, 0o777, target=member.linkname)
    if member.islnk():
        target = relative_path(member.linkname)
        return Entry(path, Kind.HARDLINK, mode, target=target, uid=uid, gid=gid)
    content = archive.extractfile(member)
    if content is None:
        return Entry(path, Kind.FOLDER, mode, uid=uid, gid=gid)
    return Entry(path, Kind.FILE, mode, member.size, read_chunks(content), uid=uid, gid=gid)
