"""Compares what a source really requires with the versions that an image has locked."""

import contextlib
import json

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from verlforge.config.requirements.target import applies
from verlforge.core.errors import UserError, report
from verlforge.core.failures import Failures
from verlforge.plan.preflight_specs import RequirementsCheckSpec


def check_requirements(spec: RequirementsCheckSpec) -> None:
    failures = Failures()
    for text in json.loads(spec.requirements.read_bytes()):
        # An old pip accepts requirements that today's rules do not.
        with failures.noted(), contextlib.suppress(InvalidRequirement):
            _check(Requirement(text), spec)
    failures.raise_all()
    spec.output.write_bytes(b"")


def _check(wanted: Requirement, spec: RequirementsCheckSpec) -> None:
    name, locked = canonicalize_name(wanted.name), spec.locked
    if name in locked.ignored or not applies(wanted.marker, locked.python, spec.origin, [""]):
        return
    wanted.marker, version = None, locked.versions.get(name)
    if version and (not wanted.specifier or wanted.specifier.contains(version, prereleases=True)):
        return
    found = f"has {version}" if version else "lacks it"
    problem = f"{spec.origin}: the source requires {wanted}, but the image's lock {found}."
    fix = (
        f'write "{wanted}" under `requires` in the recipe, and lock again. If you mean to '
        f"differ, list {name} under the stack's `{'overrides' if version else 'exclude'}`."
    )
    if version and name in locked.strict:
        raise UserError(problem, fix)
    report(f"warning: {problem} To change that, {fix}")
