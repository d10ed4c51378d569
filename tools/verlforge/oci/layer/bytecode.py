"""Adds bytecode while a layer is packed, since Python cannot cache it on a read-only root."""

import dataclasses
import importlib.util
import marshal
import posixpath
import struct
import sys
import warnings
from collections.abc import Iterable, Iterator

from verlforge.archive.entry import EPOCH, Entry, Kind, file_entry

# The compiler takes hundreds of times a file's size in memory. Larger files are generated tables.
_LARGEST_SOURCE = 2_000_000


def with_bytecode(entries: Iterable[Entry], not_under: str) -> Iterator[Entry]:
    """Bytecode is checked against the source's time and size, so editing a file still works."""
    for entry in entries:
        is_module = entry.kind is Kind.FILE and entry.path.endswith(".py")
        if not is_module or entry.size > _LARGEST_SOURCE or entry.path.startswith(not_under):
            yield entry
            continue
        source = b"".join(entry.chunks)
        yield dataclasses.replace(entry, chunks=(source,))
        if code := _compiled(source, f"/{entry.path}"):
            folder, name = posixpath.split(entry.path.removesuffix(".py"))
            header = importlib.util.MAGIC_NUMBER + struct.pack("<III", 0, EPOCH, len(source))
            cached = f"{folder}/__pycache__/{name}.{sys.implementation.cache_tag}.pyc"
            yield file_entry(cached, header + code)


def _compiled(source: bytes, path: str) -> bytes | None:
    """Returns None for templates and Python 2 code, which pip does not compile either."""
    with warnings.catch_warnings(action="ignore"):
        try:
            return marshal.dumps(compile(source, path, "exec", dont_inherit=True, optimize=0))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None
