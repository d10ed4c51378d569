"""How time and memory grow with the packages and with their files."""

import random
import zipfile
from collections.abc import Iterator
from pathlib import Path

from dev.bench.measure import Figures
from dev.bench.race import Race
from dev.bench.report import FAST, OURS, Row, ratio
from verlforge.config.definition import Definition
from verlforge.core.files import sha256_of
from verlforge.core.lockfile import LockedFile
from verlforge.lock.context import LockContext

_GROWTH, _TIME_TARGET = 10, 12
_FLAT = 1.25
_FILES = 250


def scale_rows(definition: Definition, size: int, bench: LockContext, peers: bool) -> Iterator[Row]:
    """`size` is the number of packages in the smaller stack."""

    def figures(packages: int, files: int) -> dict[str, Figures]:
        folder = bench.store.scratch()
        wheels = dict(_made_up_wheel(folder, number, files) for number in range(packages))
        return Race(definition, folder, [FAST] * peers, {}, watch_memory=True).run([wheels])[0]

    small = figures(size, _FILES)
    for what, large in (
        ("packages", figures(size * _GROWTH, _FILES)),
        ("files", figures(size, _FILES * _GROWTH)),
    ):
        time = round(large[OURS]["seconds"] / small[OURS]["seconds"], 2)
        flat = large[OURS]["action_mb"] <= _FLAT * small[OURS]["action_mb"]
        yield Row(
            f"Ten times the {what}",
            f"a cold build and push of {size} made-up wheels of {_FILES} modules each, and one of "
            f"ten times the {what}. Memory is the largest action's peak resident size.",
            large | {f"{name}, a tenth": found for name, found in small.items()},
            time,
            f"at most {_TIME_TARGET}x the time and {_FLAT}x the memory",
            time <= _TIME_TARGET and flat,
            ratio(large, FAST),
        )


def _made_up_wheel(folder: Path, number: int, files: int) -> tuple[LockedFile, Path]:
    name, numbers = f"madeup{number}", random.Random(number)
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
