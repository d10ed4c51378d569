"""One path that a package installs."""

import enum
import posixpath
import tarfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from verlforge.core.files import CHUNK_SIZE

EPOCH = 946684800
"""Every file and build gets this time, 2000-01-01. Zip files cannot hold a time before 1980."""


# Linux takes 4096 bytes, which must also hold the folder that a tree lies in.
_MAX_PATH_BYTES, _MAX_NAME_BYTES, _MAX_DEPTH = 2048, 255, 128
_MAX_HEADER_BYTES = 1 << 20
_EXTRA_HEADERS = (b"x", b"X", b"g", tarfile.GNUTYPE_LONGNAME, tarfile.GNUTYPE_LONGLINK)


class MalformedPackageError(Exception):
    """An archive does not follow its format, or is beyond a limit."""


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
    encoded = path.encode(errors="surrogateescape")
    if len(encoded) > _MAX_NAME_BYTES or b"\0" in encoded:
        parts = encoded.split(b"/")
        too_long = len(encoded) > _MAX_PATH_BYTES or max(map(len, parts)) > _MAX_NAME_BYTES
        if too_long or len(parts) > _MAX_DEPTH or b"\0" in encoded:
            raise MalformedPackageError(
                f"the path {path[:80]!a} is too long, too deep or has a NUL"
            )
    return "" if path == "." else path


def read_chunks(stream: IO[bytes]) -> Iterator[bytes]:
    while chunk := stream.read(CHUNK_SIZE):
        yield chunk


class _BoundedMember(tarfile.TarInfo):
    """tarfile reads a header's extension into memory, however large it claims to be."""

    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:  # A documented hook.
        if self.size < 0 or (self.type in _EXTRA_HEADERS and self.size > _MAX_HEADER_BYTES):
            raise MalformedPackageError(f"a header claims {self.size} bytes")
        return super()._proc_member(archive)  # type: ignore[misc,no-any-return]


def tar_entries(stream: IO[bytes]) -> Iterator[Entry]:
    """Reads an uncompressed tar stream that may only seek forwards. Device nodes are left out."""
    with tarfile.open(fileobj=stream, mode="r:", tarinfo=_BoundedMember) as archive:
        while member := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]  # Keeps memory flat.
            if (path := relative_path(member.name)) and not member.isdev():
                yield _entry(path, member, archive)


def _entry(path: str, member: tarfile.TarInfo, archive: tarfile.TarFile) -> Entry:
    mode, uid, gid = member.mode & 0o7777, member.uid, member.gid
    if min(member.size, uid, gid) < 0:
        raise MalformedPackageError(f"/{path} has a negative size or owner")
    if member.issym():
        encoded = member.linkname.encode(errors="surrogateescape")
        if not 0 < len(encoded) <= _MAX_PATH_BYTES or b"\0" in encoded:
            raise MalformedPackageError(f"the link /{path} has no usable target")
        return Entry(path, Kind.SYMLINK, 0o777, target=member.linkname)
    if member.islnk():
        target = relative_path(member.linkname)
        return Entry(path, Kind.HARDLINK, mode, target=target, uid=uid, gid=gid)
    content = archive.extractfile(member)
    if content is None:
        return Entry(path, Kind.FOLDER, mode, uid=uid, gid=gid)
    return Entry(path, Kind.FILE, mode, member.size, read_chunks(content), uid=uid, gid=gid)
