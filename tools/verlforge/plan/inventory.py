"""The part of a plan from which the bill of materials and the audit are made."""

from collections.abc import Collection, Iterable
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from verlforge.config.definition import Definition, build_set, downloads_set, sources_set
from verlforge.config.locked_base import LockedBase
from verlforge.config.source_paths import is_label, path_of
from verlforge.core.files import sha256_of
from verlforge.core.lockfile import IMAGE_SET, Lock
from verlforge.plan.material_specs import (
    BaseMaterials,
    BuiltPackage,
    HashedFile,
    Materials,
    PatchText,
)
from verlforge.plan.starlark import as_json


def audit_settings(definition: Definition) -> str:
    stack, listed = definition.stack, definition.requirements
    asked = map(Requirement, [*stack.wheels, *(line.text for line in listed.wheels)])
    # A lock file lists every package, and not only those that its author imports.
    left_out = {
        *map(canonicalize_name, stack.exclude),
        *listed.exclude,
        *listed.without_requirements,
    }
    named = [
        *stack.audit.packages,
        *(r.name for r in asked if not r.marker and canonicalize_name(r.name) not in left_out),
        *(project.name for project in definition.projects.values()),
        *(r.source.name for r in definition.recipes.values() if not r.build.install),
    ]
    return stack.audit.model_copy(update={"packages": named}).model_dump_json()


def materials(
    definition: Definition, lock: Lock, built_names: Iterable[str], checkouts: Collection[str]
) -> Materials:
    """`built_names` are the packages that are built from source."""
    stack, base = definition.stack, None
    built = {name: _built(definition, lock, name, checkouts) for name in built_names}
    if locked := LockedBase.of(lock):
        replaced = {*locked.replaced_by(lock.files(IMAGE_SET)), *built}
        kept = {name: version for name, version in locked.provides.items() if name not in replaced}
        base = BaseMaterials(locked.config.details["url"], locked.config.version, kept)
    return Materials(
        name=definition.name,
        source_set=definition.source_set.value,
        stack=HashedFile(str(definition.stack_file), sha256_of(definition.stack_file)),
        lock=HashedFile(str(definition.lock_file), sha256_of(definition.lock_file)),
        properties={"vendor": stack.vendor, "architectures": ",".join(stack.architectures)},
        distribution=stack.apt.distribution if stack.apt else "",
        files=lock.files(IMAGE_SET, "deb", "conda", "wheel"),
        built=list(built.values()),
        base=base,
    )


def _built(
    definition: Definition, lock: Lock, name: str, checkouts: Collection[str]
) -> BuiltPackage:
    own = lock.files(build_set(name), "sdist", "git")
    version, patches, properties = own[0].version if own else "", [], {}
    for folder, recipe in definition.recipes.items():
        if recipe.source.name == name:
            file, version = definition.recipe_file(folder), recipe.source.version
            for patch in (path_of(p) if is_label(p) else file.parent / p for p in recipe.patches):
                patches.append(_patch(patch, patch.read_text("utf-8", "replace")))
            patches += [_patch(file, as_json(edit.model_dump())) for edit in recipe.edits]
            source = recipe.source.folder or recipe.source.root_folder or ""
            if folder in checkouts:
                own, source = [], "a local checkout"
            properties = {"recipe": str(file), "source": source}
    for label, project in definition.projects.items():
        if project.name == name:
            properties = {"source": str(path_of(label))}
    sources = [*own, *lock.files(sources_set(name)), *lock.files(downloads_set(name))]
    return BuiltPackage(name, version, sources, patches, properties)


def _patch(file: Path, text: str) -> PatchText:
    return PatchText(str(file), sha256_of(file), text)
