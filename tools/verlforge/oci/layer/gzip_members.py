"""Writes a gzip file of several members, so that deflate streams can be copied into it."""

import hashlib
import struct
from collections.abc import Iterable
from typing import BinaryIO

from zlib_ng import zlib_ng

from verlforge.archive.entry import Deflated
from verlforge.core.files import CHUNK_SIZE

_HEADER = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff"  # It names no file, time or system.
_LEVEL = 2
_BUFFER_BYTES = 1 << 16  # A call of the compressor costs more than a tar header's bytes do.
_GZIP_FORMAT = 16 + zlib_ng.MAX_WBITS


class GzipMembers:
    """Hashes both the compressed and the uncompressed bytes while it writes them."""

    def __init__(self, output: BinaryIO) -> None:
        self.compressed_hash = hashlib.sha256()
        self.plain_hash = hashlib.sha256()
        self._output = output
        self._deflater: zlib_ng._Compress | None = None
        self._crc32 = self._size = 0
        self._buffer = bytearray()

    def compress(self, data: bytes) -> None:
        self._buffer += data
        if len(self._buffer) >= _BUFFER_BYTES:
            self._compress_buffer()

    def _compress_buffer(self) -> None:
        data, self._buffer = self._buffer, bytearray()
        if self._deflater is None:
            self._deflater = zlib_ng.compressobj(_LEVEL, zlib_ng.DEFLATED, -zlib_ng.MAX_WBITS)
            self._crc32 = self._size = 0
            self._emit(_HEADER)
        self.plain_hash.update(data)
        self._crc32, self._size = zlib_ng.crc32(data, self._crc32), self._size + len(data)
        if deflated := self._deflater.compress(data):
            self._emit(deflated)

    def copy(self, deflated: Deflated, plain: Iterable[bytes]) -> None:
        """Adds a stream as it is. `plain` is what it inflates to."""
        self.end_member()
        size = 0
        for chunk in plain:
            self.plain_hash.update(chunk)
            size += len(chunk)
        self._emit(_HEADER)
        with deflated.archive.open("rb") as archive:
            archive.seek(deflated.offset)
            for done in range(0, deflated.length, CHUNK_SIZE):
                self._emit(archive.read(min(CHUNK_SIZE, deflated.length - done)))
        self._emit(_trailer(deflated.crc32, size))

    def append(self, member: bytes) -> None:
        self.end_member()
        self.plain_hash.update(zlib_ng.decompress(member, _GZIP_FORMAT))
        self._emit(member)

    def end_member(self) -> None:
        if self._buffer:
            self._compress_buffer()
        if self._deflater is not None:
            self._emit(self._deflater.flush() + _trailer(self._crc32, self._size))
            self._deflater = None

    def _emit(self, data: bytes) -> None:
        self.compressed_hash.update(data)
        self._output.write(data)


def gzip_member(plain: bytes) -> bytes:
    deflated = zlib_ng.compress(plain, _LEVEL, -zlib_ng.MAX_WBITS)
    return _HEADER + deflated + _trailer(zlib_ng.crc32(plain), len(plain))


def _trailer(crc32: int, size: int) -> bytes:
    return struct.pack("<II", crc32, size % (1 << 32))
