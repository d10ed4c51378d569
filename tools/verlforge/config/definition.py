"""A stack together with its recipes, its projects, its requirements files and its lock."""

from __future__ import annotations

import contextlib
import hashlib
import json
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from verlforge.config.lineage import StackLocation, combined, lineage, own_stack_names
from verlforge.config.native import (
    THIRD_PARTY,
    extras_in,
    folder_requires,
    load_project,
    load_recipe,
    recipe_files,
)
from verlforge.config.recipe import Recipe
from verlforge.config.removal import Contribution, after_removals
from verlforge.config.requirements.model import Requirements
from verlforge.config.requirements.pyproject import Project
from verlforge.config.requirements.read import read_requirements
from verlforge.config.source_paths import is_label, path_of
from verlforge.config.source_set import SourceSet
from verlforge.config.stack import DEFAULT_PYTHON, LOCKED_KEYS, Stack, StackFile
from verlforge.core.errors import UserError
from verlforge.core.lockfile import Lock, read_lock

BYTECODE_SET = "bytecode"
"""The lock's set with the root that compiles bytecode, if the stack's Python is not ours."""
_INSTALL, _FOLDER_REQUIRES = ":build.install", ":pyproject.toml"
_IN_OTHER_PARTS = {
    "native",
    "native_if_locked",
    "vendor",
    "remove",
    "requirements",
    "include_if_locked",
}


@dataclass(frozen=True)
class Definition:
    location: StackLocation
    source_set: SourceSet
    stack: Stack
    recipes: Mapping[str, Recipe]
    """The recipes by folder name, with the vendor's settings and the stacks' changes merged in."""
    lock_owners: list[StackLocation]
    """The stack whose lock this one uses, followed by its ancestors that have their own locks."""
    own: StackFile
    """The stack's own and included settings. Only their patterns have to match something."""
    requirements: Requirements
    """What the files under `requirements` ask for."""
    projects: Mapping[str, Project]
    """The workspace's own Python projects, by label."""
    removed: Mapping[str, str]
    """The packages that `remove` took out, each with the line that did it."""
    changed_by: Mapping[str, str]
    """For each recipe that `recipes` changes, the last line that does."""

    @property
    def name(self) -> str:
        return self.location.name

    @property
    def stack_file(self) -> Path:
        return self.location.stack_file

    @property
    def lock_file(self) -> Path:
        return self.lock_owners[0].lock_file

    def recipe_file(self, folder: str) -> Path:
        return recipe_files([*self.stack.native_if_locked, *self.stack.native])[folder]

    def native_names(self) -> Iterator[tuple[str, str]]:
        """Yields the name of each package under `native`, with the file that describes it."""
        for folder, recipe in self.recipes.items():
            yield recipe.source.name, str(self.recipe_file(folder))
        for label, project in self.projects.items():
            yield project.name, str(path_of(label) / "pyproject.toml")

    def requested(self) -> dict[str, str]:
        """Returns a digest of each part that decides what is locked, whatever its lists' order."""
        keys = set(LOCKED_KEYS - _IN_OTHER_PARTS)
        parts: dict[str, Any] = self.stack.model_dump(include=keys, exclude_defaults=True)
        if asked := _what_is_asked(self.requirements):
            parts["requirements"] = asked
        parts |= dict.fromkeys(self.stack.include_if_locked, "included")
        resolved: dict[str, Any] = {
            "source": True,
            "requires": True,
            "requires_file": True,
            "build": {"debs", "conda", "wheels", "downloads", "sources"},
        }
        for folder, recipe in self.recipes.items():
            part = recipe.model_dump(include=resolved, exclude_defaults=True)
            parts[name := str(THIRD_PARTY / folder)] = {k: v for k, v in part.items() if v != {}}
            # As one text, the commands keep their order.
            parts[name + _INSTALL] = json.dumps(recipe.build.install)
            if recipe.source.folder and recipe.requires is None and not recipe.build.install:
                parts[name + _FOLDER_REQUIRES] = folder_requires(recipe, self.recipe_file(folder))
        for label, project in self.projects.items():
            parts[str(path_of(label) / "pyproject.toml")] = {
                "project": f"{project.name}=={project.version}",
                "build": project.build_requires,
                **_what_is_asked(project.requirements),
            }
        return {key: digest_of(part) for key, part in parts.items()}

    def as_locked(self, lock: Lock) -> Definition:
        """Leaves out what `include_if_locked` and `native_if_locked` gained after the lock."""
        older = self
        if newer := set(self.stack.include_if_locked) - lock.requested.keys():
            # A stack that refers to something in a newer file needs it, and so a newer lock.
            with contextlib.suppress(UserError):
                older = _load(self.name, self.source_set, newer)[0]
        always = {*recipe_files(older.stack.native), *older.changed_by}
        recipes = {
            folder: recipe
            for folder, recipe in older.recipes.items()
            if folder in always or str(THIRD_PARTY / folder) in lock.requested
        }
        return replace(older, recipes=recipes, lock_owners=self.lock_owners)

    def changed_since(self, lock: Lock) -> list[str]:
        """Names the parts that differ from what was locked."""
        requested = self.as_locked(lock).requested()
        changed = {key for key, _ in requested.items() ^ lock.requested.items()}
        # The first release did not record these parts, so they count only if both sides have them.
        on_one_side = requested.keys() ^ lock.requested.keys()
        return sorted(
            changed - {k for k in on_one_side if k.endswith((_INSTALL, _FOLDER_REQUIRES))}
        )

    def current_lock(self) -> Lock:
        source_set, commit = self.lock_owners[0].source_set, f"and commit {self.lock_file}."
        if not self.lock_file.exists():
            raise UserError(
                f"{self.stack_file} has no lock.", f"{source_set.how_to_lock(self.name)} {commit}"
            )
        lock = read_lock(self.lock_file)
        if changed := self.changed_since(lock):
            names = ", ".join(f"`{name}`" for name in changed)
            raise UserError(
                f"{self.lock_file} is out of date because {names} changed.",
                f"run {source_set.lock_command(self.name)} {commit}",
            )
        return lock


def stacks_with_locks(source_set: SourceSet) -> list[str]:
    """Returns the names of the stacks that have a lock of their own in this source set."""
    locations = [StackLocation(name, source_set) for name in own_stack_names()]
    return [
        location.name
        for location in locations
        if location.stack_file.exists()
        and load_definition(location.name, source_set).lock_owners[0] == location
    ]


def load_definition(name: str, source_set: SourceSet = SourceSet.DEFAULT) -> Definition:
    return _with_writable_lock(*_load(name, source_set))


def _load(
    name: str, source_set: SourceSet, left_out: Container[str] = ()
) -> tuple[Definition, list[StackLocation]]:
    files = lineage(name, source_set, left_out)
    location = next(iter(files))
    python = next((own.python for own in files.values() if own.python), DEFAULT_PYTHON)
    parts, removed = after_removals(
        [Contribution(at, own, _requirements(own, python), python) for at, own in files.items()]
    )
    stack = combined([part.stack for part in parts], location.stack_file)
    recipes, changed_by = _recipes(stack, parts)
    requirements = sum((part.requirements for part in reversed(parts)), Requirements())
    definition = Definition(
        location=location,
        source_set=source_set,
        stack=stack,
        recipes=recipes,
        lock_owners=[at for at, own in files.items() if own.decides_lock],
        own=files[location],
        requirements=requirements,
        projects=_projects(stack, requirements, location.stack_file),
        removed=removed,
        changed_by=changed_by,
    )
    _check_native_packages(definition)
    return definition, list(files)


def _requirements(own: StackFile, python: str) -> Requirements:
    read = (
        read_requirements(path_of(r.file), r.extras, r.groups, python) for r in own.requirements
    )
    return sum(read, Requirements())


def _recipes(
    stack: Stack, parts: Sequence[Contribution]
) -> tuple[dict[str, Recipe], dict[str, str]]:
    stack_file, changed_by = parts[0].location.stack_file, {}
    recipes = {
        folder: load_recipe(file, stack_file).for_vendor(stack.vendor)
        for folder, file in recipe_files([*stack.native_if_locked, *stack.native]).items()
    }
    for part in reversed(parts):
        for folder, change in part.stack.recipes.items():
            where = f"{part.location.position_of('recipes', folder)}: recipes.{folder}"
            if folder in recipes:
                recipes[folder], changed_by[folder] = (
                    change.applied_to(recipes[folder], where),
                    where,
                )
            elif part is parts[0]:  # A later stack may have removed the package.
                raise UserError(
                    f"{where}: the stack has no native package in {THIRD_PARTY / folder}.",
                    f"name one of {', '.join(recipes) or 'those under `native`'}.",
                )
    return recipes, changed_by


def _projects(stack: Stack, requirements: Requirements, stack_file: Path) -> dict[str, Project]:
    """A project may require further projects of the workspace, and their extras."""
    projects: dict[str, Project] = {}
    while True:
        asked = sum((project.requirements for project in projects.values()), requirements)
        labels = [*filter(is_label, stack.native)]
        labels += ["//" + "/".join(project.folder.parts) for project in asked.projects]
        extras = extras_in([*stack.wheels, *(line.text for line in asked.wheels)]) if labels else {}
        found = {at: load_project(at, stack.python_version, stack_file, extras) for at in labels}
        if found == projects:
            return projects
        projects = found


def _check_native_packages(definition: Definition) -> None:
    excluded, files = set(map(canonicalize_name, definition.stack.exclude)), dict[str, str]()
    not_wheels = {
        recipe.source.name for recipe in definition.recipes.values() if recipe.build.install
    }
    for name, file in definition.native_names():
        if files.setdefault(name, file) != file:
            raise UserError(
                f"{definition.stack_file}: both {files[name]} and {file} build {name}.",
                f"list only one of them. If one is inherited, add `remove: [{name}]`.",
            )
        if name in excluded - not_wheels:
            raise UserError(
                f"{definition.location.position_of('exclude')}: exclude: {name} is a native "
                "package, so it would stay in the image and only lose its requirements.",
                f"to take it out, write `remove: [{name}]`, or drop it from this stack's `native`. "
                "To keep it without its requirements, list it under `without_requirements`.",
            )


def _with_writable_lock(definition: Definition, lineage: list[StackLocation]) -> Definition:
    """Gives a user's stack its own lock if the one that it inherits from verlforge does not fit.

    That is so when the user's copy of one of our recipes has another version, for example.
    """
    owner, own = definition.lock_owners[0], [at for at in lineage if not at.is_borrowed]
    if not (owner.is_borrowed and own):
        return definition
    if owner.lock_file.exists() and not definition.changed_since(read_lock(owner.lock_file)):
        return definition
    # An upstream lock must not be written over a default one.
    writable = StackLocation(own[-1].name, owner.source_set)
    return replace(definition, lock_owners=[writable, *definition.lock_owners])


def _what_is_asked(requirements: Requirements) -> dict[str, Any]:
    """Leaves out where things are written, so that moving a line keeps the lock current."""
    asked = {
        "wheels": [line.text for line in requirements.wheels],
        "constraints": [line.text for line in requirements.constraints],
        "overrides": [line.text for line in requirements.overrides],
        "indexes": [line.text for line in requirements.indexes],
        "exclude": requirements.exclude,
        "without_requirements": requirements.without_requirements,
        "hashes": requirements.hashes,
        "index_of": {name: line.text for name, line in requirements.index_of.items()},
    }
    return {key: value for key, value in asked.items() if value}


def digest_of(part: Any) -> str:
    return hashlib.sha256(json.dumps(_unordered(part), sort_keys=True).encode()).hexdigest()[:16]


def _unordered(part: Any) -> Any:
    if isinstance(part, dict):
        return {key: _unordered(value) for key, value in part.items()}
    return sorted(set(part)) if isinstance(part, list) else part


def build_set(name: str) -> str:
    """Returns the name of the lock's set that holds one build's source and root."""
    return f"build:{name}"


def downloads_set(name: str) -> str:
    """Returns the name of the lock's set that holds one build's `downloads`."""
    return f"downloads:{name}"


def sources_set(name: str) -> str:
    """Returns the name of the lock's set that holds one build's `sources`."""
    return f"sources:{name}"
