"""The least that a row's work can cost: hashing its bytes, and compiling its new modules."""

import contextlib
import marshal
import warnings
import zipfile
from collections.abc import Collection
from concurrent.futures import Future, ProcessPoolExecutor
from pathlib import Path
from typing import Any

from dev.bench.measure import Figures, cores, measured
from verlforge.core.files import sha256_of


def of_wheels(wheels: Collection[Path], earlier: Collection[Path] = ()) -> Figures:
    """Uses every core. A module that one of the `earlier` wheels has is not compiled again."""
    seen = {module for wheel in earlier for module in _modules(wheel)}
    new = {
        wheel: [name for name, crc in _modules(wheel) if (name, crc) not in seen]
        for wheel in wheels
    }
    with ProcessPoolExecutor(cores()) as pool:
        pool.submit(int).result()  # Its processes start before the clock.

        def work() -> None:
            hashes = [pool.submit(sha256_of, wheel) for wheel in wheels]
            shares = [(w, names[n :: cores()]) for w, names in new.items() for n in range(cores())]
            compiled = [pool.submit(_compile_members, *share) for share in shares if share[1]]
            tasks: list[Future[Any]] = [*hashes, *compiled]
            for task in tasks:
                task.result()

        return measured(work) | {"modules": sum(map(len, new.values()))}


def of_edit(files: Collection[Path], edited: Path) -> Figures:
    def work() -> None:
        for file in files:
            sha256_of(file)
        _compile(edited.read_bytes())

    return measured(work)


def of_looking(folder: Path) -> Figures:
    """To know that nothing has changed, a tool must at least look at each file."""
    return measured(lambda: [file.lstat() for file in folder.rglob("*")])


def _modules(wheel: Path) -> list[tuple[str, int]]:
    with zipfile.ZipFile(wheel) as archive:
        return [(m.filename, m.CRC) for m in archive.infolist() if m.filename.endswith(".py")]


def _compile_members(wheel: Path, names: list[str]) -> None:
    with zipfile.ZipFile(wheel) as archive:
        for name in names:
            _compile(archive.read(name))


def _compile(source: bytes) -> None:
    not_python = contextlib.suppress(SyntaxError, ValueError, RecursionError, MemoryError)
    with warnings.catch_warnings(action="ignore"), not_python:
        marshal.dumps(compile(source, "module", "exec", dont_inherit=True))
