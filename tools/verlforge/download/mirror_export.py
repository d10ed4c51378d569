"""Fills a mirror folder. Intact files are kept, so an interrupted export can resume."""

import contextlib
import fcntl
import functools
import shutil
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from verlforge.core.errors import UserError, report
from verlforge.core.files import sha256_of
from verlforge.core.lockfile import Lock
from verlforge.core.mirror_folder import MirrorFolder
from verlforge.core.model_pin import Pin
from verlforge.download.any_file import download_any
from verlforge.download.hub import Hub
from verlforge.download.models import find_files
from verlforge.download.registry import Registry

_PARALLEL_DOWNLOADS = 6


@dataclass(frozen=True)
class Wanted:
    title: str
    size: int
    sha256: str
    write: Callable[[Path], None]
    """Writes the whole, checked file to a path, or nothing."""


@dataclass
class Outcome:
    added: list[Wanted] = field(default_factory=list)
    kept: list[Wanted] = field(default_factory=list)
    failed: dict[Wanted, UserError] = field(default_factory=dict)


def files_of_lock(lock: Lock, registry: Registry) -> Iterator[Wanted]:
    for files in lock.sets.values():
        for file in files:
            write = functools.partial(download_any, file, registry=registry)
            yield Wanted(file.filename, file.size, file.sha256, write)


def files_of_pin(pin: Pin, ci_cache: str, hub: Hub) -> Iterator[Wanted]:
    def copy(one: Pin, target: Path) -> None:
        [found] = find_files(one, ci_cache, hub).values()
        shutil.copyfile(found, target.with_suffix(".partial")).replace(target)

    for file in pin.files:
        write = functools.partial(copy, Pin(pin.kind, pin.name, pin.commit, [file]))
        yield Wanted(f"{pin.name}/{file.path}", file.size, file.sha256, write)


@contextlib.contextmanager
def exclusive(path: Path) -> Iterator[MirrorFolder]:
    """Opens the mirror at that path, and keeps other exports out of it meanwhile."""
    mirror = MirrorFolder.for_writing(path)
    with (path / ".lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            report(f"Waiting for another export to {path}")
            fcntl.flock(lock, fcntl.LOCK_EX)
        for leftover in path.glob("files/*.partial"):
            leftover.unlink()
        yield mirror


def export(wanted: Iterable[Wanted], mirror: MirrorFolder) -> Outcome:
    """Adds the files. It continues after a failure, so that one run names every missing file."""
    outcome = Outcome()

    def one(file: Wanted) -> None:
        target = mirror.file(file.sha256)
        if target.is_file() and sha256_of(target) == file.sha256:
            outcome.kept.append(file)
            return
        target.unlink(missing_ok=True)
        report(f"Downloading {file.title} ({file.size / 1e6:.1f} MB)")
        try:
            file.write(target)
        except UserError as error:
            outcome.failed[file] = error
        else:
            outcome.added.append(file)

    with ThreadPoolExecutor(_PARALLEL_DOWNLOADS) as pool:
        list(pool.map(one, {file.sha256: file for file in wanted}.values()))
    return outcome
