"""Runs a build up to the point at which it would compile."""

import json
import shlex
from dataclasses import replace

from verlforge.core.errors import UserError, report
from verlforge.core.failures import Failures
from verlforge.core.host.settings import load_settings
from verlforge.core.process import Result
from verlforge.native import shim
from verlforge.native.build_root import BuildRoot
from verlforge.native.pass_through.split import matching_files
from verlforge.native.run_build import build_environment, shim_installer, shim_text
from verlforge.native.source import add_source, apply_edit, apply_patch
from verlforge.plan.native_specs import Build
from verlforge.plan.pass_through_specs import PatternsCheckSpec
from verlforge.sandbox.store import Store

# `pip wheel` starts with the same question to the back end, so it would fail wherever this does.
_ASK_FOR_METADATA = (
    "-m pip install --dry-run --ignore-installed --no-deps --no-index --no-build-isolation "
    f"--no-cache-dir --disable-pip-version-check --report {shim.STATE}/report ."
)
# As a trap, this gets the folder and the variables of `prepare`, even if a compiler stopped that.
_AFTER_PREPARE = """\
after_prepare() {{
  prepared=$?
  [ $prepared = 0 ] || [ -e {state}/failures ] || exit $prepared
  set +e
  {command} > {state}/pip_output 2>&1
  echo $? > {state}/pip_status
  exit $prepared
}}
trap after_prepare EXIT
"""
_PIP_FAILED = "1"  # A pip that is too old for these options gives 2.


def check_source(spec: PatternsCheckSpec) -> None:
    build, source, failures = spec.build, spec.build.source, Failures()
    with Store(load_settings()) as store:
        root = BuildRoot(store, build.root, source.origin)
        add_source(root, replace(source, patches=[], edits=[]))
        for patch in source.patches:
            failures.attempt(apply_patch, root, patch)
        for edit in source.edits:
            failures.attempt(apply_edit, root, edit)
        if spec.patterns and not failures:  # A patch may add the files.
            failures.attempt(matching_files, root, spec.patterns)
        # What a half-patched source requires would mislead.
        requirements = failures.attempt(_start, root, build, not (failures or build.install))
    failures.raise_all()
    spec.output.write_text(json.dumps(requirements))


def _start(root: BuildRoot, build: Build, asks_for_metadata: bool) -> list[str]:
    """Runs `prepare` with compilers that refuse, and returns the wheel's requirements."""
    script = ["exec 2>&1", shim_installer(root)]
    if asks_for_metadata:
        command = f"{shlex.quote(root.layout.interpreter)} {_ASK_FOR_METADATA}"
        script.append(_AFTER_PREPARE.format(command=command, state=shim.STATE))
    for number, command in enumerate(build.prepare, 1):
        script += [f"echo {number} > {shim.STATE}/reached", command]
    env = build_environment(replace(build, record_jobs=1, unsharded=[]), "refuse")
    result = root.sandbox(env).run(["bash", "-euo", "pipefail", "-c", "\n".join(script)])
    reached = shim_text(root, "reached")
    # Once a compiler has refused, a failure may be due to that alone.
    if not shim_text(root, "failures"):
        fix = "correct the recipe. To look around, run the package's `.shell` target."
        step = f"command {reached} of `build.prepare`" if reached else "setting up the compilers"
        root.check(result, f"{root.origin}: {step} failed", fix)
        if shim_text(root, "pip_status") == _PIP_FAILED:
            root.check(
                Result(1, shim_text(root, "pip_output"), ""),
                f"the build of {root.origin} fails before it compiles",
                "a build has no network and none of this machine's files. Add what it lacks "
                "under `build` in its package.yaml, or patch it.",
            )
    if not asks_for_metadata:
        return []
    # A command that was not reached might change the requirements.
    if (text := shim_text(root, "report")) and reached in ("", str(len(build.prepare))):
        return _requirements_in(text, root.origin)
    report(
        f"warning: {root.origin}: the package's requirements cannot be learned without "
        "compiling, so only the audit checks them."
    )
    return []


def _requirements_in(pip_report: str, origin: str) -> list[str]:
    try:
        [package] = json.loads(pip_report)["install"]
        return list(map(str, package["metadata"].get("requires_dist", [])))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(
            f"{origin}: pip's report on the package is unreadable: {error!r}.",
            "patch the build so that it leaves /tmp/verlforge alone.",
        ) from error
