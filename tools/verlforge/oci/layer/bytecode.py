"""Adds bytecode while a layer is packed, since Python cannot cache it on a read-only root."""

import dataclasses
import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor

from verlforge.archive.entry import Entry, Kind, file_entry
from verlforge.archive.tree import TreeWriter
from verlforge.core.files import remove_tree
from verlforge.native.build_root import BuildRoot
from verlforge.oci.layer.bytecode_cache import BytecodeCache, key_of
from verlforge.oci.layer.compiler import Module, bytecode_entry, bytecode_path, compile_modules
from verlforge.sandbox.outputs import output_file

# The compiler takes hundreds of times a file's size in memory. Larger files are generated tables.
_LARGEST_SOURCE = 2_000_000
# A batch is about 40 ms of work. The overhead bounds the number of empty modules in one.
_BATCH_BYTES, _OVERHEAD_BYTES, _BATCHES_AHEAD = 128_000, 500, 24
_COMPILE_ALL = """
import compileall, py_compile
mode = py_compile.PycInvalidationMode.TIMESTAMP
top = "/build/src"
compileall.compile_dir(top, quiet=2, stripdir=top, prependdir="/", invalidation_mode=mode)
"""


def with_bytecode(
    pool: Executor, cache: BytecodeCache, entries: Iterable[Entry], not_under: str
) -> Iterator[Entry]:
    """Bytecode follows its sources by a fixed number of batches, which compile meanwhile.

    So its place in the layer depends neither on the cores nor on what the cache holds.
    """
    waiting: deque[Iterator[Entry]] = deque()
    batch, size = [], 0
    for entry in entries:
        if not _is_compiled(entry, not_under):
            yield entry
            continue
        batch.append(module := Module(entry.path, b"".join(entry.chunks)))
        yield dataclasses.replace(entry, chunks=(module.source,))
        if (size := size + entry.size + _OVERHEAD_BYTES) >= _BATCH_BYTES:
            waiting.append(_started(pool, cache, batch))
            batch, size = [], 0
            if len(waiting) > _BATCHES_AHEAD:
                yield from waiting.popleft()
    yield from itertools.chain(*waiting, _started(pool, cache, batch))


def _started(pool: Executor, cache: BytecodeCache, batch: Sequence[Module]) -> Iterator[Entry]:
    """Starts to compile what the cache lacks. Reading the result waits for that."""
    keys = list(map(key_of, batch))
    cached = list(map(cache.get, keys))
    missing = [module for module, found in zip(batch, cached, strict=True) if found is None]
    job = pool.submit(compile_modules, missing) if missing else None

    def finished() -> Iterator[Entry]:
        compiled = iter(job.result() if job else ())
        for module, key, found in zip(batch, keys, cached, strict=True):
            cache.put(key, bytecode := next(compiled) if found is None else found)
            if bytecode:
                yield bytecode_entry(module, bytecode)

    return finished()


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
        cached = bytecode_path(module, f"cpython-{root.layout.version.replace('.', '')}")
        if compiled := output_file(root.folder, f"src/{cached}"):
            yield file_entry(cached, compiled.read_bytes())
    remove_tree(root.folder / "src")


def _is_compiled(entry: Entry, not_under: str) -> bool:
    is_module = entry.kind is Kind.FILE and entry.path.endswith(".py")
    return is_module and entry.size <= _LARGEST_SOURCE and not entry.path.startswith(not_under)
