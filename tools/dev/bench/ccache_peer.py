"""The peer that compiles: a Dockerfile with ccache, on an image of verlforge's build root."""

import shlex
import shutil
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from dev.bench.buildkit import new_docker
from dev.bench.edits import Edit
from dev.bench.measure import Figures, cpu_timeline, measured
from verlforge.core.files import remove_tree
from verlforge.download.toolchain.install import installed
from verlforge.lock.context import LockContext

_CCACHE = "/context/ccache/bin/ccache"
_DOCKERFILE = """FROM {image} AS build
RUN --mount=source=tools,target=/context --mount=source=src,target=/build/src,rw \\
    --mount=source=files,target=/build/files,rw --mount=source=cache,target=/cache,rw \\
    bash /context/build.sh
FROM scratch
COPY --from=build /out /
"""
# ccache starts this for each compiler run that it cannot avoid.
_TIMER = """#!/bin/bash
for word; do case $word in *.c | *.cc | *.cpp | *.cu) unit=$word ;; esac; done
TIMEFORMAT="%R %U %S ${unit#/build/src/}"
{ time "$@" 2>&3; } 3>&2 2>>/out/units
"""


@dataclass(frozen=True)
class CcachePeer:
    bench: LockContext
    context: Path
    """It has what `write_source` wrote."""
    image: str

    def prepare(self, commands: Sequence[str], env: Mapping[str, str], jobs: int) -> None:
        variables = {
            **env,
            "MAX_JOBS": str(jobs),
            "CMAKE_BUILD_PARALLEL_LEVEL": str(jobs),
            "NVCC_THREADS": "1",
            "CCACHE_DIR": "/cache",
            "CCACHE_PREFIX": "/context/timer",
            "CCACHE_SLOPPINESS": "include_file_ctime,include_file_mtime",
            "PYTORCH_NVCC": f"{_CCACHE} nvcc",  # torch calls nvcc by its path.
            "CMAKE_CUDA_COMPILER_LAUNCHER": _CCACHE,
        }
        script = [
            "set -eu",
            *(f"export {name}={shlex.quote(value)}" for name, value in variables.items()),
            "mkdir /out /tmp/cc && touch /out/units",
            *(f"ln -s {_CCACHE} /tmp/cc/{name}" for name in ("cc", "c++")),
            'export PATH="/tmp/cc:$PATH"',
            "cd /build/src",
            *commands,
            "pip wheel --no-deps --no-index --no-build-isolation --wheel-dir /out .",
            "cp -r /cache /out",
        ]
        shutil.copytree(installed("ccache"), self.context / "tools/ccache", symlinks=True)
        (self.context / "cache").mkdir()
        (self.context / "Dockerfile").write_text(_DOCKERFILE.format(image=self.image))
        (self.context / "tools/build.sh").write_text("\n".join([*script, ""]))
        (self.context / "tools/timer").write_text(_TIMER)
        (self.context / "tools/timer").chmod(0o755)

    def new_runner(self, edit: Edit | None) -> tuple[Figures, dict[str, Figures]]:
        """Builds on an empty daemon, and also gives the times of each unit that was compiled.

        The ccache of a build with no edit survives.
        """
        folder, pulled = self.bench.store.scratch(), []
        if edit:
            (self.context / "src" / edit.file).write_text(edit.new)
        with new_docker(self.bench, folder / "docker") as docker, cpu_timeline() as cpu_until:

            def work() -> None:
                docker.run("pull", self.image)
                pulled.append(time.time())
                docker.build(self.context, f"type=local,dest={folder}/out")

            figures = measured(work)
        if edit:
            (self.context / "src" / edit.file).write_text(edit.old)
        else:
            (folder / "out/cache").replace(self.context / "cache")
        lines = [line.split(" ", 3) for line in (folder / "out/units").read_text().splitlines()]
        units = {
            unit: {"seconds": float(wall), "cpu_seconds": round(float(user) + float(system), 2)}
            for wall, user, system, unit in lines
        }
        remove_tree(folder / "out")
        more = {"toolchain_cpu_seconds": cpu_until(pulled[0]), "compiler_runs": len(lines)}
        return figures | more, units
