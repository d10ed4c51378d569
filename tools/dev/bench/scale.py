"""How time and memory grow with the packages and with their files."""

import contextlib
import dataclasses
import functools
import random
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from dev.bench import floors
from dev.bench.checkout import system_keys
from dev.bench.contenders import Contender, Ours, ready
from dev.bench.contents import Contents
from dev.bench.measure import FLOOR, Figures, Rounds, Run, watching_memory
from dev.bench.report import FAST, OURS, Row, against_fast_peer, all_met
from dev.bench.track import Track, new_track
from verlforge.config.definition import Definition
from verlforge.core.files import sha256_of
from verlforge.core.lockfile import LockedFile
from verlforge.lock.context import LockContext

_GROWTH, _TIME_TARGET = 10, 12
_SMALL_TARGET, _LARGE_TARGET = 1.5, 2.5
_FLAT = 1.25
_FILES = 250
_METHOD = (
    "a build and push of {} made-up wheels of {} modules each. Every round has wheels that no "
    "cache has seen. Memory is the largest action's peak resident size."
)


def scale_rows(definition: Definition, size: int, bench: LockContext, peers: bool) -> Iterator[Row]:
    """`size` is the number of packages in the smaller stack."""
    with new_track(definition, bench) as track, contextlib.ExitStack() as stack:
        contenders = {n: stack.enter_context(ready(n, track)) for n in [OURS, *[FAST] * peers]}
        work = f"{size} wheels of {_FILES} modules, cold"
        small = _race(work, track, contenders, size, _FILES)
        yield against_fast_peer(work, _METHOD.format(size, _FILES), small, _SMALL_TARGET)
        for work, shape in (
            ("Ten times the packages", (size * _GROWTH, _FILES)),
            ("Ten times the files", (size, _FILES * _GROWTH)),
        ):
            large = _race(work, track, contenders, *shape)
            row = against_fast_peer(work, _METHOD.format(*shape), large, _LARGE_TARGET)
            time = round(large[OURS]["seconds"] / small[OURS]["seconds"], 2)
            memory = round(large[OURS]["action_mb"] / max(small[OURS]["action_mb"], 1), 2)
            yield dataclasses.replace(
                row,
                figures=large | {f"{name}, a tenth": found for name, found in small.items()},
                ratio=time,
                target=f"{row.target}; at most {_TIME_TARGET}x the time and {_FLAT}x the memory",
                met=all_met(row.met, time <= _TIME_TARGET, memory <= _FLAT),
                result=f"{time:g}x the time and {memory:g}x the memory",
            )


def _race(
    work: str, track: Track, contenders: Mapping[str, Contender], packages: int, files: int
) -> dict[str, Figures]:
    folder = track.bench.store.scratch()

    @functools.cache
    def contents(lap: int) -> Contents:
        names = (f"madeup{packages}x{files}r{lap}n{number}" for number in range(packages))
        wheels = dict(_made_up_wheel(folder, name, files) for name in names)
        return Contents(wheels, system_keys(track.definition))

    def push(contender: Contender, lap: int) -> Figures:
        contender.prepare(contents(lap))
        if not isinstance(contender, Ours):
            return contender.registry.measured(contender.push)
        with watching_memory(contender.checkout.output_base) as memory:
            figures = contender.registry.measured(contender.push)
        return figures | memory

    runs: dict[str, Run] = {name: functools.partial(push, one) for name, one in contenders.items()}
    runs[FLOOR] = lambda lap: floors.of_wheels(contents(lap).wheels.values())
    return Rounds(work, runs).until()


def _made_up_wheel(folder: Path, name: str, files: int) -> tuple[LockedFile, Path]:
    numbers = random.Random(name)
    members = {
        f"{name}/part{index // 50}/module{index}.py": "".join(
            f"def f{line}(x):\n    return x * {numbers.random()}\n" for line in range(40)
        )
        for index in range(files)
    }
    info = f"{name}-1.dist-info"
    members[f"{info}/METADATA"] = f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n"
    members[f"{info}/WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    members[f"{info}/RECORD"] = "".join(f"{member},,\n" for member in [*members, f"{info}/RECORD"])
    path = folder / f"{name}-1-py3-none-any.whl"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, text in members.items():
            archive.writestr(member, text)
    size = path.stat().st_size
    return LockedFile("wheel", name, "1", f"{name}/{path.name}", size, sha256_of(path)), path
