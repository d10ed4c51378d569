"""Writes entries as tar records that depend on nothing but the entries."""

import tarfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from verlforge.archive.entry import EPOCH, Entry, Kind

END_OF_ARCHIVE = bytes(2 * tarfile.BLOCKSIZE)
_TYPES = {
    Kind.FILE: tarfile.REGTYPE,
    Kind.FOLDER: tarfile.DIRTYPE,
    Kind.SYMLINK: tarfile.SYMTYPE,
    Kind.HARDLINK: tarfile.LNKTYPE,
}


def header(entry: Entry, gnu: bool = False) -> bytes:
    info = tarfile.TarInfo(entry.path)
    info.type, info.linkname, info.size = _TYPES[entry.kind], entry.target, entry.size
    info.mode, info.uid, info.gid, info.mtime = entry.mode, entry.uid, entry.gid, EPOCH
    return info.tobuf(tarfile.GNU_FORMAT if gnu else tarfile.PAX_FORMAT, "utf-8", "surrogateescape")


def padding(entry: Entry) -> bytes:
    return bytes(-entry.size % tarfile.BLOCKSIZE)


def tar_chunks(entries: Iterable[Entry], gnu: bool = False) -> Iterator[bytes]:
    for entry in entries:
        yield header(entry, gnu)
        yield from entry.chunks
        yield padding(entry)
    yield END_OF_ARCHIVE


def write_tar(path: Path, entries: Iterable[Entry]) -> None:
    with path.open("wb") as output:
        output.writelines(tar_chunks(entries))
