"""Runs a package's own build, with the shim in place of its compilers."""

from __future__ import annotations

import json
import shutil
from pathlib import Path

from verlforge.action import Spec
from verlforge.errors import UserError
from verlforge.native import shim
from verlforge.native.build_root import BUILD, BuildRoot

_PIP_WHEEL = (
    "python -m pip wheel --no-deps --no-index --no-build-isolation --no-cache-dir "
    f"--disable-pip-version-check --verbose --wheel-dir {BUILD}/dist ."
)
# Bazel gave the action one core. A count taken from the machine could also reach a command line.
_ONE_JOB = {"MAX_JOBS": "1", "CMAKE_BUILD_PARALLEL_LEVEL": "1", "NVCC_THREADS": "1"}


def shim_state(root: BuildRoot) -> Path:
    """The folder that the shim knows as its STATE."""
    folder = root.tmp / shim.STATE.name
    folder.mkdir(exist_ok=True)
    return folder


def run_upstream_build(root: BuildRoot, spec: Spec, mode: str) -> None:
    state = shim_state(root)
    shutil.copyfile(shim.__file__, state / "shim.py")
    script = ["exec 2>&1", f"python -IS {shim.STATE}/shim.py install", *spec["prepare"], _PIP_WHEEL]
    env = {
        **_ONE_JOB,
        **spec["env"],
        shim.MODE: mode,
        shim.UNSHARDED: json.dumps(spec["unsharded"]),
    }
    result = root.sandbox(env).run(["bash", "-euo", "pipefail", "-c", "\n".join(script)])
    fix = (
        "a build has no network and none of this machine's files. Add what it lacks under `build` "
        "in its package.yaml, or patch it; see docs/native-packages.md."
    )
    if (failures := state / "failures").exists():
        if mode == "replay":
            fix = (
                "the build did not repeat what it did when it was recorded. Patch out what varies "
                "(a random folder, the time), or list the file under `build.unsharded`."
            )
        raise UserError(f"the build of {root.origin} failed:\n{failures.read_text()}".strip(), fix)
    if mode == "record":
        fix += " If it runs or loads what it compiles, list those files under `build.unsharded`."
    result.check(f"the build of {root.origin} failed", fix)
