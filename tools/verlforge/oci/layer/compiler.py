"""Compiles modules on all cores. A result depends only on the module's source and path."""

import gc
import importlib.util
import marshal
import multiprocessing
import os
import struct
import sys
import threading
import warnings
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

from zlib_ng import zlib_ng

from verlforge.archive.entry import EPOCH, Entry, file_entry
from verlforge.oci.layer.writer import OWN_MEMBER_BYTES, PackedEntry, packed

# Each takes memory, and more of them could not be kept busy.
_MOST_PROCESSES = 8
_SIZE_AND_CRC32 = struct.Struct("<II")


class Module(NamedTuple):
    path: str
    source: bytes


def bytecode_path(module: str, tag: str = sys.implementation.cache_tag) -> str:
    folder, _, name = module.removesuffix(".py").rpartition("/")
    return f"{folder}/__pycache__/{name}.{tag}.pyc"


def compiler_pool() -> ProcessPoolExecutor:
    """Its processes start with the first job."""
    count = min(len(os.sched_getaffinity(0)), _MOST_PROCESSES)
    return ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _prepare_process)


def _prepare_process() -> None:
    warnings.simplefilter("ignore")
    gc.disable()
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """Bazel interrupts a persistent worker by killing only that process."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def compile_modules(modules: Sequence[Module]) -> list[bytes]:
    """Runs in the pool. Gives each module's bytecode in the form that `bytecode_entry` reads."""
    return list(map(_compiled, modules))


def bytecode_entry(module: Module, compiled: bytes) -> Entry:
    """A large file is compressed already. Small ones compress better together, in the layer."""
    path, rest = bytecode_path(module.path), compiled[_SIZE_AND_CRC32.size :]
    size, crc32 = _SIZE_AND_CRC32.unpack_from(compiled)
    if size < OWN_MEMBER_BYTES:
        return file_entry(path, rest)
    return PackedEntry(path, size=size, member=rest, crc32=crc32)


def _compiled(module: Module) -> bytes:
    """Returns nothing for templates and Python 2 code, which pip does not compile either."""
    try:
        code = marshal.dumps(
            compile(module.source, f"/{module.path}", "exec", dont_inherit=True, optimize=0)
        )
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return b""
    # Bytecode is checked against the source's time and size, so editing a file still works.
    header = importlib.util.MAGIC_NUMBER + struct.pack("<III", 0, EPOCH, len(module.source))
    content = header + code
    summary = _SIZE_AND_CRC32.pack(len(content), zlib_ng.crc32(content))
    if len(content) < OWN_MEMBER_BYTES:
        return summary + content
    return summary + packed(file_entry(bytecode_path(module.path), content))
