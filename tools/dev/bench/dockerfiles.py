"""The peers. Both are given every pin, so that neither spends time on resolving."""

import shlex
from collections.abc import Callable, Mapping, Sequence

from verlforge.core.lockfile import LockedFile

BASE = "verlforge/bench:latest"
_HEAVY_BYTES = 50_000_000
_PIP = "RUN --mount=type=cache,target=/root/.cache/pip pip install"
# With no cache, uv links what it has unpacked. From a cache mount it would have to copy.
_UV = "RUN --mount=source=uv,target=/bin/uv uv pip install --system --no-cache --compile-bytecode"


def with_pip(wheels: Sequence[LockedFile], index: str, _bumped: str) -> str:
    """As in verl's Dockerfile: torch first and then the rest, with pip's cache mounted."""
    return _dockerfile(_PIP, wheels, index, lambda wheel: int(not _comes_with_torch(wheel)))


def with_uv(wheels: Sequence[LockedFile], index: str, bumped: str) -> str:
    """Puts the pin that will move last, and makes several layers that a push compresses at once."""

    def step(wheel: LockedFile) -> int:
        if wheel.name == bumped:
            return 5
        if _comes_with_torch(wheel):
            return int(not wheel.name.startswith("nvidia-"))
        return 2 if wheel.size > _HEAVY_BYTES else 3 + wheel.filename.endswith("-none-any.whl")

    return _dockerfile(_UV, wheels, index, step)


def _comes_with_torch(wheel: LockedFile) -> bool:
    return wheel.name in ("torch", "triton") or wheel.name.startswith("nvidia-")


def _dockerfile(
    installer: str, wheels: Sequence[LockedFile], index: str, step: Callable[[LockedFile], int]
) -> str:
    lines = [f"FROM {BASE}"]
    for number in sorted(set(map(step, wheels))):
        pins = sorted(f"{w.name}=={w.version}" for w in wheels if step(w) == number)
        lines.append(f"{installer} --no-deps --index-url={index} {shlex.join(pins)}")
    return "\n".join([*lines, ""])


COMPILING = f"""FROM {BASE}
COPY src /build/src
COPY files /build/files
RUN --mount=type=cache,target=/root/.cache/ccache --mount=target=/context bash /context/build.sh
"""


def build_script(prepare: Sequence[str], env: Mapping[str, str], jobs: int) -> str:
    """Returns the script for COMPILING: a recipe's build, with ccache before every compiler."""
    ccache = "/context/ccache/bin/ccache"
    variables = {
        **env,
        "MAX_JOBS": str(jobs),
        "CMAKE_BUILD_PARALLEL_LEVEL": str(jobs),
        "NVCC_THREADS": "1",
        "CCACHE_DIR": "/root/.cache/ccache",
        "CCACHE_SLOPPINESS": "include_file_ctime,include_file_mtime",
        "PYTORCH_NVCC": f"{ccache} nvcc",  # torch calls nvcc by its path.
        "CMAKE_CUDA_COMPILER_LAUNCHER": ccache,
    }
    lines = [
        "set -eu",
        *(f"export {name}={shlex.quote(value)}" for name, value in variables.items()),
        f"mkdir /tmp/cc && ln -s {ccache} /tmp/cc/c++",
        'export PATH="/tmp/cc:$PATH"',
        "cd /build/src",
        *prepare,
        "pip wheel --no-deps --no-index --no-build-isolation --wheel-dir /build/dist .",
    ]
    return "\n".join([*lines, ""])
