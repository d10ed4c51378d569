"""Keeps each package's latest bytecode on this machine, so a new version compiles only its changes.

No action declares this cache, since it cannot change an output. A key covers everything that the
bytecode depends on, and a record that fails its checksum is compiled again.
"""

import contextlib
import functools
import hashlib
import os
import struct
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from zlib_ng import zlib_ng

from verlforge.oci.layer.compiler import Module

_RECORD = struct.Struct("<32sII")
"""A key, the checksum of the key and the value, and the size of the value, which follows."""


class BytecodeCache:
    """Reads the records of a package's last build, and writes those of this one."""

    def __init__(self, last: IO[bytes], new: IO[bytes]) -> None:
        self._last, self._new = last, new
        self._offsets: dict[bytes, int] = {}
        while len(header := last.read(_RECORD.size)) == _RECORD.size:
            key, _, size = _RECORD.unpack(header)
            self._offsets[key] = last.seek(size, os.SEEK_CUR) - size - _RECORD.size
        if header or last.tell() != last.seek(0, os.SEEK_END):  # A size is wrong, or it was cut.
            self._offsets.clear()

    def get(self, key: bytes) -> bytes | None:
        if (offset := self._offsets.get(key)) is None:
            return None
        self._last.seek(offset)
        _, checksum, size = _RECORD.unpack(self._last.read(_RECORD.size))
        value = self._last.read(size)
        return value if zlib_ng.crc32(key + value) == checksum else None

    def put(self, key: bytes, value: bytes) -> None:
        self._new.write(_RECORD.pack(key, zlib_ng.crc32(key + value), len(value)) + value)


@contextlib.contextmanager
def bytecode_cache(cache_dir: str, package: str) -> Iterator[BytecodeCache]:
    """One file per package bounds the cache's size. Of two builds at once, the last one wins."""
    (folder := Path(cache_dir, "bytecode")).mkdir(parents=True, exist_ok=True)
    file = folder / hashlib.sha256(package.encode()).hexdigest()[:20]
    with (
        open(file, "rb", opener=lambda path, _: os.open(path, os.O_CREAT, 0o600)) as last,
        tempfile.NamedTemporaryFile(dir=folder, delete_on_close=False) as new,
    ):
        yield BytecodeCache(last, new)
        new.close()
        with contextlib.suppress(FileNotFoundError):  # //tools:disk may have freed the folder.
            os.replace(new.name, file)


def key_of(module: Module) -> bytes:
    return hashlib.sha256(_compiler() + os.fsencode(module.path) + b"\0" + module.source).digest()


@functools.cache
def _compiler() -> bytes:
    """Hashes the programs that make a record."""
    package = Path(__file__).parents[2]
    sources = sorted([*package.glob("archive/*.py"), *package.glob("oci/layer/*.py")])
    versions = f"{sys.version} {zlib_ng.ZLIBNG_RUNTIME_VERSION}".encode()
    return hashlib.sha256(b"".join([versions, *map(Path.read_bytes, sources)])).digest()
