"""Compiles modules on all cores. A result depends only on the module's source and path."""

import gc
import importlib.util
import marshal
import multiprocessing
import os
import posixpath
import struct
import sys
import threading
import warnings
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

from verlforge.archive.entry import EPOCH, file_entry
from verlforge.oci.layer.writer import packed

# Each takes memory, and more of them could not be kept busy.
_MOST_PROCESSES = 8


class Module(NamedTuple):
    path: str
    source: bytes


def bytecode_path(module: str, tag: str = sys.implementation.cache_tag) -> str:
    folder, name = posixpath.split(module.removesuffix(".py"))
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
    """Runs in the pool. Gives each module's .pyc file as `packed` does."""
    return list(map(_compiled, modules))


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
    return packed(file_entry(bytecode_path(module.path), header + code))
