"""Plans the downloads and checks that come before an image's builds compile anything."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from packaging.utils import canonicalize_name

from verlforge.config.definition import BYTECODE_SET, Definition
from verlforge.config.locked_base import LockedBase
from verlforge.config.removal import name_in
from verlforge.config.source_set import SourceSet
from verlforge.core.lockfile import BASE_SET, IMAGE_SET, KEYS_SET, Lock
from verlforge.plan.preflight_specs import LockedVersions
from verlforge.plan.starlark import as_json
from verlforge.plan.targets import Barrier, NativeBuild, RequirementsCheck, SharedTargets

_CHECK = ".check"
"""shared.bzl declares each build's `source_check` under the build's name and this suffix."""


@dataclass(frozen=True)
class Preflight:
    builds: list[str]
    downloads: list[str]
    """Those of the image itself. The checks have those of the builds as their inputs."""
    checks: list[str]


def plan_preflight(
    definition: Definition,
    lock: Lock,
    built: Mapping[str, str],
    targets: SharedTargets,
    checkouts: Collection[str],
) -> Preflight:
    """`built` has the label of each package's build."""
    files = lock.files(IMAGE_SET, "deb", "conda", "wheel")
    files += [file for name in (BASE_SET, KEYS_SET, BYTECODE_SET) for file in lock.files(name)]
    checks = [label + _CHECK for label in built.values()]
    stack, listed = definition.stack, definition.requirements
    alone = set(map(name_in, [*stack.without_requirements, *listed.without_requirements]))
    for folder, recipe in definition.recipes.items():
        name = recipe.source.name
        # An sdist says what it requires, so a recipe that says otherwise means to.
        if not (recipe.source.sdist or recipe.build.install or name in alone):
            # A checkout is not what was locked.
            strict = definition.source_set is SourceSet.UPSTREAM and folder not in checkouts
            locked = as_json(_locked_versions(definition, lock, name, strict))
            origin = str(definition.recipe_file(folder))
            check = RequirementsCheck(origin, built[name] + _CHECK, locked)
            checks.append(targets.add(f"_requirements/{folder}", check))
    return Preflight(list(built.values()), targets.downloads(files), checks)


def _locked_versions(
    definition: Definition, lock: Lock, package: str, strict: bool
) -> LockedVersions:
    stack, projects = definition.stack, definition.projects.values()
    known = dict(base.provides) if (base := LockedBase.of(lock)) else {}
    for file in lock.files(IMAGE_SET, "conda"):
        known |= dict(pair.split("==") for pair in file.details.get("provides", "").split())
    known |= {file.name: file.version for file in lock.files(IMAGE_SET, "wheel", "sdist")}
    # These versions are only what the resolver was told. The wheels may have others.
    assumed = {file.name: file.version for file in lock.files(IMAGE_SET, "git")}
    assumed |= {
        recipe.source.name: recipe.source.version
        for recipe in definition.recipes.values()
        if not (recipe.source.sdist or recipe.build.install)
    }
    assumed |= {project.name: project.version or "0" for project in projects}
    listed = sum((project.requirements for project in projects), definition.requirements)
    ignored = [*stack.exclude, *stack.overrides, *listed.exclude]
    ignored += [line.text for line in listed.overrides]
    # The audit reports the same fault under this check, and the stack may have accepted it there.
    waived = any(
        waiver.check == "one-stack" and fnmatchcase(package, waiver.package)
        for waiver in stack.audit.waivers
    )
    return LockedVersions(
        python=stack.python_version,
        versions={canonicalize_name(name): v for name, v in sorted((known | assumed).items())},
        ignored=sorted(set(map(name_in, ignored))),
        strict=sorted(known.keys() - assumed.keys()) if strict and not waived else [],
    )


def hold_builds(preflights: Iterable[Preflight], targets: SharedTargets) -> None:
    """Makes each build wait for what all its images have, so that no stack blocks another."""
    users: dict[str, list[Preflight]] = {}
    for preflight in preflights:
        for label in preflight.builds:
            users.setdefault(label.removeprefix(":"), []).append(preflight)
    for name, images in users.items():
        build = targets.by_name[name]
        assert isinstance(build, NativeBuild)
        # The downloads get a target of their own, so that an edit to a patch does not need them.
        downloads = targets.add("_downloads", Barrier(_common(i.downloads for i in images)))
        waits_for = [downloads, *_common(image.checks for image in images)]
        targets.by_name[name] = replace(build, waits_for=waits_for)


def _common(lists: Iterable[list[str]]) -> list[str]:
    return sorted(set.intersection(*map(set, lists)))
