"""The peers' Dockerfiles. Both are given every pin, so that neither spends time on resolving."""

import shlex
import zlib
from collections.abc import Callable, Iterable

from dev.bench.contents import TEAM, Contents
from dev.bench.measure import cores
from verlforge.archive.python_layout import PythonLayout
from verlforge.core.lockfile import LockedFile

_HEAVY_BYTES = 30_000_000
_LINKED_LAYERS = 12
_PIP = "RUN --mount=type=cache,target=/root/.cache/pip pip install --no-deps"
# With no cache, uv links what it has unpacked. From a cache mount it would have to copy.
_UV = "uv pip install --system --no-cache --no-deps --compile-bytecode"
_APART = f"--prefix=/out/{PythonLayout().prefix}"


def with_pip(contents: Contents, base: str, index: str) -> str:
    """As in verl's Dockerfile: torch first and then the rest, with pip's cache mounted."""
    groups = _groups(contents.wheels, lambda wheel: not _comes_with_torch(wheel))
    return "\n".join([f"FROM {base}", *(f"{_PIP} {_pins(group, index)}" for group in groups), ""])


def with_uv(contents: Contents, base: str, index: str) -> str:
    """An expert's Dockerfile, in which every change that the benchmark makes rebuilds one layer.

    The heavy wheels come first, and the pin that will move is the last RUN. The light wheels and
    the team's package are independent stages that are linked on top. Linking costs a copy, so a
    build in which nothing will move has only a RUN for each core, for the push to compress at once.
    """

    def install(group: list[LockedFile], apart: bool = False) -> str:
        lists = [f"pruned/{wheel.name}" for wheel in group if wheel.name in contents.pruned]
        line = ["RUN", *(f"--mount=source={name},target=/run/{name}" for name in lists)]
        line += [_UV, *[_APART] * apart, _pins(group, index)]
        line += [f"&& cd /{'out' * apart} && xargs -0 -a /run/{name} rm -f" for name in lists]
        return " ".join(line)

    wheels = list(contents.wheels)
    if not contents.expected:
        shares = [wheels[start :: cores()] for start in range(cores())]
        return "\n".join([f"FROM {base}", *map(install, filter(None, shares)), ""])
    chained = [w for w in wheels if w.name == contents.expected or _is_heavy(w)]
    light = _groups(
        set(wheels) - set(chained), lambda w: zlib.crc32(w.name.encode()) % _LINKED_LAYERS
    )
    stages = [install(group, apart=True) for group in light]
    if contents.project:
        source = f"--mount=source={TEAM},target=/src,rw"
        stages.append(f"RUN {source} {_UV} {_APART} --no-index --no-build-isolation /src")
    lines = [f"FROM {base} AS stage{number}\n{stage}" for number, stage in enumerate(stages)]
    lines += [
        f"FROM {base}",
        *map(install, _groups(chained, lambda w: _step(w, contents.expected))),
    ]
    lines += [f"COPY --link --from=stage{number} /out /" for number in range(len(stages))]
    return "\n".join([*lines, ""])


def _step(wheel: LockedFile, expected: str) -> int:
    if wheel.name == expected:
        return 3
    return int(not wheel.name.startswith("nvidia-")) + (not _comes_with_torch(wheel))


def _is_heavy(wheel: LockedFile) -> bool:
    return wheel.size > _HEAVY_BYTES or _comes_with_torch(wheel)


def _comes_with_torch(wheel: LockedFile) -> bool:
    return wheel.name in ("torch", "triton") or wheel.name.startswith("nvidia-")


def _groups(
    wheels: Iterable[LockedFile], key: Callable[[LockedFile], int]
) -> list[list[LockedFile]]:
    groups: dict[int, list[LockedFile]] = {}
    for wheel in sorted(wheels, key=lambda wheel: (key(wheel), wheel.name)):
        groups.setdefault(key(wheel), []).append(wheel)
    return list(groups.values())


def _pins(wheels: Iterable[LockedFile], index: str) -> str:
    return shlex.join([f"--index-url={index}", *(f"{w.name}=={w.version}" for w in wheels)])
