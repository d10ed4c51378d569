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
from verlforge.archive.tree import TreeWriter
from verlforge.core.files import remove_tree
from verlforge.native.build_root import BuildRoot
from verlforge.sandbox.outputs import output_file

# The compiler takes hundreds of times a file's size in memory. Larger files are generated tables.
_LARGEST_SOURCE = 2_000_000
_COMPILE_ALL = """
import compileall, py_compile
mode = py_compile.PycInvalidationMode.TIMESTAMP
top = "/build/src"
compileall.compile_dir(top, quiet=2, stripdir=top, prependdir="/", invalidation_mode=mode)
"""


def with_bytecode(entries: Iterable[Entry], not_under: str) -> Iterator[Entry]:
    """Bytecode is checked against the source's time and size, so editing a file still works."""
    for entry in entries:
        if not _is_compiled(entry, not_under):
            yield entry
            continue
        source = b"".join(entry.chunks)
        yield dataclasses.replace(entry, chunks=(source,))
        if code := _compiled(source, f"/{entry.path}"):
            header = importlib.util.MAGIC_NUMBER + struct.pack("<III", 0, EPOCH, len(source))
            yield file_entry(_cached(entry.path, sys.implementation.cache_tag), header + code)


def with_bytecode_of_root(
    root: BuildRoot, entries: Iterable[Entry], not_under: str
) -> Iterator[Entry]:
    """Does the same for another version of Python, which compiles a copy of the sources."""
    writer, modules = TreeWriter(root.folder / "src"), []
    for entry in entries:
        if _is_compiled(entry, not_under):
            entry = dataclasses.replace(entry, chunks=tuple(entry.chunks))  # noqa: PLW2901
            writer.write([entry])
            modules.append(entry.path)
        yield entry
    python = [root.layout.interpreter, "-S", "-B", "-W", "ignore", "-c", _COMPILE_ALL]
    root.sandbox({"PYTHONPYCACHEPREFIX": ""}).run(python).check(
        f"Python {root.layout.version} cannot compile the bytecode of the layer {root.origin}",
        "run `tools/bazel run //tools:doctor`, which checks the disk and the unpacked roots.",
    )
    for module in modules:
        cached = _cached(module, f"cpython-{root.layout.version.replace('.', '')}")
        if compiled := output_file(root.folder, f"src/{cached}"):
            yield file_entry(cached, compiled.read_bytes())
    remove_tree(root.folder / "src")


def _is_compiled(entry: Entry, not_under: str) -> bool:
    is_module = entry.kind is Kind.FILE and entry.path.endswith(".py")
    return is_module and entry.size <= _LARGEST_SOURCE and not entry.path.startswith(not_under)


def _cached(module: str, tag: str) -> str:
    folder, name = posixpath.split(module.removesuffix(".py"))
    return f"{folder}/__pycache__/{name}.{tag}.pyc"


def _compiled(source: bytes, path: str) -> bytes | None:
    """Returns None for templates and Python 2 code, which pip does not compile either."""
    with warnings.catch_warnings(action="ignore"):
        try:
            return marshal.dumps(compile(source, path, "exec", dont_inherit=True, optimize=0))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None
