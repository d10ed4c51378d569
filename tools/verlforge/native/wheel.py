"""Runs a package's own build and collects the wheel."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from verlforge import process
from verlforge.action import Spec
from verlforge.host.settings import load_settings
from verlforge.native.build_root import BUILD, BuildRoot
from verlforge.native.normal_wheel import normalise_wheel
from verlforge.root.store import Store

_PIP_WHEEL = (
    "python -m pip wheel --no-deps --no-index --no-build-isolation --no-cache-dir "
    f"--disable-pip-version-check --verbose --wheel-dir {BUILD}/dist ."
)
# Bazel gave the action one core and one compiler's worth of memory.
ONE_JOB = {"MAX_JOBS": "1", "CMAKE_BUILD_PARALLEL_LEVEL": "1"}


def build_command(prepare: Sequence[str]) -> list[str]:
    return ["bash", "-euo", "pipefail", "-c", "\n".join(["exec 2>&1", *prepare, _PIP_WHEEL])]


def check_build(result: process.Result, origin: str) -> None:
    result.check(
        f"the build of {origin} failed",
        "a build has no network and none of this machine's files. Add what it lacks under `build` "
        "in its package.yaml, or patch it; see docs/native-packages.md.",
    )


def collect_wheel(root: BuildRoot, folder: Path) -> None:
    [built] = root.folder.glob("dist/*.whl")
    folder.mkdir(exist_ok=True)
    normalise_wheel(built, folder / built.name)


def build_wheel(spec: Spec) -> None:
    with Store(load_settings()) as store:
        root = BuildRoot(store, spec)
        root.add_source(spec)
        check_build(root.sandbox(ONE_JOB).run(build_command(spec["prepare"])), root.origin)
        collect_wheel(root, Path(spec["output"]))
