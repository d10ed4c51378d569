"""Runs a package's own build, with the shim in place of its compilers."""

import json
import shlex
import shutil
from pathlib import Path

from verlforge.core.errors import UserError
from verlforge.core.process import Result
from verlforge.native import shim
from verlforge.native.build_root import BUILD, BuildRoot
from verlforge.plan.native_specs import Build
from verlforge.sandbox.outputs import output_file

DESTDIR = "install"
"""A package that has `build.install` installs itself into this folder of /build."""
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
    """Returns the folder that the shim knows as its STATE."""
    return root.tmp / shim.STATE.name


def shim_output(root: BuildRoot, name: str) -> Path | None:
    return output_file(root.tmp, f"{shim.STATE.name}/{name}")


def shim_installer(root: BuildRoot) -> str:
    """Copies the shim into the sandbox, and returns the shell command that installs it."""
    shim_state(root).mkdir(exist_ok=True)
    shutil.copyfile(shim.__file__, shim_state(root) / "shim.py")
    return f"{shlex.quote(root.layout.interpreter)} -IS {shim.STATE}/shim.py install"


def build_commands(root: BuildRoot, build: Build) -> list[str]:
    """Returns the commands that follow `prepare`."""
    return build.install or [f"{shlex.quote(root.layout.interpreter)} {_PIP_WHEEL}"]


def build_environment(build: Build, mode: str) -> dict[str, str]:
    # Bazel reserved this many jobs. A count taken from the machine could reach a command line.
    jobs = str(1 if mode == "direct" else build.record_jobs)
    return {
        "MAX_JOBS": jobs,
        "CMAKE_BUILD_PARALLEL_LEVEL": jobs,
        "NVCC_THREADS": "1",
        **({"DESTDIR": f"{BUILD}/{DESTDIR}"} if build.install else {}),
        **build.env,
        shim.MODE: mode,
        shim.UNSHARDED: json.dumps(build.unsharded),
    }


def run_upstream_build(root: BuildRoot, build: Build, mode: str) -> None:
    script = [
        "exec 2>&1",
        _HOLD_TORCH.format(site=shlex.quote(f"/{root.layout.site_packages}"), state=shim.STATE),
        shim_installer(root),
        *build.prepare,
        *build_commands(root, build),
    ]
    pristine_at = shim.PRISTINE if mode == "record" else ""
    sandbox = root.sandbox(build_environment(build, mode), pristine_at=pristine_at)
    result = sandbox.run(["bash", "-euo", "pipefail", "-c", "\n".join(script)])
    if replaced := shim_text(root, "replaced"):
        raise UserError(
            f"the build of {root.origin} changed torch or triton: {replaced}",
            "patch out the step that does it, because only the stack may choose their versions.",
        )
    problem = f"the build of {root.origin} failed"
    fix = (
        "a build has no network and none of this machine's files. Add what it lacks under `build` "
        "in its package.yaml, or patch it. To look around, run the package's `.shell` target."
    )
    if failures := shim_text(root, "failures"):
        result = Result(result.status or 1, failures, "")
        fix = "correct the compiler's options under `build` in its package.yaml, or with a patch."
        if mode == "replay":
            fix = (
                "the build did not repeat what it did when it was recorded. Patch out what varies "
                "(a random folder, the time), or list the file under `build.unsharded`."
            )
    elif mode == "record":
        fix += " If it runs or loads what it compiles, list those files under `build.unsharded`."
    root.check(result, problem, fix)


def shim_text(root: BuildRoot, name: str) -> str:
    file = shim_output(root, name)
    return file.read_text(errors="replace").strip() if file else ""
