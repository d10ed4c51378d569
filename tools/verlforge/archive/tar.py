"""Writes entries as tar records that depend on nothing but the entries."""

import struct
import tarfile
import zlib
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
_USTAR = struct.Struct("100s8s8s8s12s12s8sc100s8s80x155s12x")
_NAME_BYTES, _PREFIX_BYTES, _ID_LIMIT, _SIZE_LIMIT = 100, 155, 8**7, 8**11


def header(entry: Entry, gnu: bool = False) -> bytes:
    if not gnu and (plain := _ustar_header(entry)):
        return plain
    info = tarfile.TarInfo(entry.path)
    info.type, info.linkname, info.size = _TYPES[entry.kind], entry.target, entry.size
    info.mode, info.uid, info.gid, info.mtime = entry.mode, entry.uid, entry.gid, EPOCH
    return info.tobuf(tarfile.GNU_FORMAT if gnu else tarfile.PAX_FORMAT, "utf-8", "surrogateescape")


def _ustar_header(entry: Entry) -> bytes | None:
    """Gives tarfile's USTAR header several times as fast, if the entry fits into one."""
    prefix, name = "", entry.path + "/" * (entry.kind is Kind.FOLDER and entry.path[-1:] != "/")
    if len(name) > _NAME_BYTES and (cut := name.find("/", -_NAME_BYTES - 1, -1)) > 0:
        prefix, name = name[:cut], name[cut + 1 :]
    if not (
        (entry.path + entry.target).isascii()
        and max(len(name), len(entry.target)) <= _NAME_BYTES
        and len(prefix) <= _PREFIX_BYTES
        and 0 <= entry.uid | entry.gid < _ID_LIMIT
        and 0 <= entry.size < _SIZE_LIMIT
    ):
        return None
    ids = b"%07o" % (entry.mode & 0o7777), b"%07o" % entry.uid, b"%07o" % entry.gid
    block = _USTAR.pack(
        *(name.encode(), *ids, b"%011o" % entry.size, b"%011o" % EPOCH, b" " * 8),
        *(_TYPES[entry.kind], entry.target.encode(), tarfile.POSIX_MAGIC, prefix.encode()),
    )
    total = zlib.adler32(block, 0) & 0xFFFF  # For 512 bytes of ASCII, this is their sum.
    return block[:148] + b"%06o\0" % total + block[155:]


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
