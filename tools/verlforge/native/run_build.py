"""Runs a package's own build, with the shim in place of its compilers."""

import json
import shlex
import shutil
from pathlib import Path

from verlforge.core.action import Spec
from verlforge.core.errors import UserError
from verlforge.native import shim
from verlforge.native.build_root import BUILD, BuildRoot

DESTDIR = "install"
"""The folder of /build into which a package that is no wheel installs itself."""
_PIP_WHEEL = (
    "-m pip wheel --no-deps --no-index --no-build-isolation --no-cache-dir "
    f"--disable-pip-version-check --verbose --wheel-dir {BUILD}/dist ."
)
# A wheel compiled against another torch would not load beside the image's.
_HOLD_TORCH = """\
held() {{ ls {site} | grep -E '^(torch|(pytorch_)?triton(_rocm)?)-.*-info$' | xargs || true; }}
held_before=$(held)
trap '[ "$(held)" = "$held_before" ] || echo "$held_before -> $(held)" > {state}/replaced' EXIT
"""


def shim_state(root: BuildRoot) -> Path:
    """The folder that the shim knows as its STATE."""
    folder = root.tmp / shim.STATE.name
    folder.mkdir(exist_ok=True)
    return folder


def shim_installer(root: BuildRoot) -> str:
    """The shell command that puts the shim in place."""
    shutil.copyfile(shim.__file__, shim_state(root) / "shim.py")
    return f"{shlex.quote(root.layout.interpreter)} -IS {shim.STATE}/shim.py install"


def build_commands(root: BuildRoot, spec: Spec) -> list[str]:
    """Those that follow `prepare`."""
    return list(spec["install"]) or [f"{shlex.quote(root.layout.interpreter)} {_PIP_WHEEL}"]


def build_environment(spec: Spec, mode: str) -> dict[str, str]:
    # As many as Bazel reserved. A count taken from the machine could reach a command line.
    jobs = str(1 if mode == "direct" else spec["record_jobs"])
    return {
        "MAX_JOBS": jobs,
        "CMAKE_BUILD_PARALLEL_LEVEL": jobs,
        "NVCC_THREADS": "1",
        **({"DESTDIR": f"{BUILD}/{DESTDIR}"} if spec["install"] else {}),
        **spec["env"],
        shim.MODE: mode,
        shim.UNSHARDED: json.dumps(spec["unsharded"]),
    }


def run_upstream_build(root: BuildRoot, spec: Spec, mode: str) -> None:
    state, env = shim_state(root), build_environment(spec, mode)
    script = [
        "exec 2>&1",
        _HOLD_TORCH.format(site=shlex.quote(f"/{root.layout.site_packages}"), state=shim.STATE),
        shim_installer(root),
        *spec["prepare"],
        *build_commands(root, spec),
    ]
    result = root.sandbox(env).run(["bash", "-euo", "pipefail", "-c", "\n".join(script)])
    if (replaced := state / "replaced").exists():
        raise UserError(
            f"the build of {root.origin} changed torch or triton: {replaced.read_text().strip()}",
            "patch out the step that does it. Their versions are the stack's to choose.",
        )
    fix = (
        "a build has no network and none of this machine's files. Add what it lacks under `build` "
        "in its package.yaml, or patch it. To look around, run this target with `.shell` added."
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
