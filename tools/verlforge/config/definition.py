"""A stack together with its recipes and its lock."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from verlforge.config.includes import combine, load_with_includes
from verlforge.config.recipe import IncludedRecipe, Recipe
from verlforge.config.source_set import SourceSet
from verlforge.config.stack import LOCKED_KEYS, IncludedStack, Stack, StackFile
from verlforge.config.workspace import is_borrowed
from verlforge.config.yaml_file import load_yaml
from verlforge.core.errors import UserError
from verlforge.core.lockfile import Lock, read_lock

IMAGES = Path("images")
THIRD_PARTY = Path("third_party")
STACK_FILE = "stack.yaml"
LOCK_FILE = "lock.json"
RECIPE_FILE = "package.yaml"
_MANUAL = "docs/stacks.md"
_INSTALL_SUFFIX = ":build.install"


@dataclass(frozen=True)
class StackLocation:
    """One stack file. Paths are relative to the workspace, which must be the working directory."""

    name: str
    source_set: SourceSet

    @classmethod
    def of(cls, name: str, wanted: SourceSet) -> StackLocation:
        return cls(name, wanted.serving(IMAGES / name / STACK_FILE))

    @property
    def stack_file(self) -> Path:
        return self.source_set.own(IMAGES / self.name / STACK_FILE)

    @property
    def lock_file(self) -> Path:
        return self.source_set.own(IMAGES / self.name / LOCK_FILE)


@dataclass(frozen=True)
class Definition:
    location: StackLocation
    stack: Stack
    recipes: Mapping[str, Recipe]
    """The recipes by folder name, with the vendor's settings merged in."""
    lock_owners: list[StackLocation]
    """The stack whose lock this one uses, followed by its ancestors that have their own locks."""
    own: StackFile
    """The stack's own and included settings. Only their patterns have to match something."""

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
        return _recipe_files(self.stack)[folder]

    def requested(self) -> dict[str, str]:
        """Returns a digest of each part that decides what is locked, whatever its lists' order."""
        keys = set(LOCKED_KEYS - {"native", "native_if_locked", "vendor"})
        parts: dict[str, Any] = self.stack.model_dump(include=keys, exclude_defaults=True)
        resolved: dict[str, Any] = {
            "source": True,
            "requires": True,
            "requires_file": True,
            "build": {"debs", "conda", "wheels", "downloads", "sources"},
        }
        for folder, recipe in self.recipes.items():
            part = recipe.model_dump(include=resolved, exclude_defaults=True)
            parts[str(THIRD_PARTY / folder)] = {k: v for k, v in part.items() if v != {}}
            # As one text, the commands keep their order.
            parts[f"{THIRD_PARTY / folder}{_INSTALL_SUFFIX}"] = json.dumps(recipe.build.install)
        return {key: digest_of(part) for key, part in parts.items()}

    def as_locked(self, lock: Lock) -> Definition:
        """Leaves out the packages of `native_if_locked` that are newer than the lock."""
        always = {name.partition("/")[0] for name in self.stack.native}
        recipes = {
            folder: recipe
            for folder, recipe in self.recipes.items()
            if folder in always or str(THIRD_PARTY / folder) in lock.requested
        }
        return replace(self, recipes=recipes)

    def current_lock(self) -> Lock:
        source_set, commit = self.lock_owners[0].source_set, f"and commit {self.lock_file}."
        if not self.lock_file.exists():
            raise UserError(
                f"{self.stack_file} has no lock.", f"{source_set.how_to_lock(self.name)} {commit}"
            )
        lock = read_lock(self.lock_file)
        if changed := _changed_parts(self.as_locked(lock).requested(), lock.requested):
            names = ", ".join(f"`{name}`" for name in changed)
            raise UserError(
                f"{self.lock_file} is out of date because {names} changed.",
                f"run {source_set.lock_command(self.name)} {commit}",
            )
        return lock


def _changed_parts(requested: Mapping[str, str], locked: Mapping[str, str]) -> list[str]:
    """A recipe's `build.install` is compared only if both sides have it. Older locks do not."""
    changed = {key for key, _ in requested.items() ^ locked.items()}
    on_one_side = requested.keys() ^ locked.keys()
    return sorted(changed - {key for key in on_one_side if key.endswith(_INSTALL_SUFFIX)})


def stack_names() -> list[str]:
    """Returns the names of the stacks of every source set."""
    patterns = (f"*/{source_set.own(Path(STACK_FILE))}" for source_set in SourceSet)
    return sorted({file.parent.name for pattern in patterns for file in IMAGES.glob(pattern)})


def own_stack_names() -> list[str]:
    return [name for name in stack_names() if not is_borrowed(IMAGES / name)]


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
    files = _lineage(StackLocation.of(name, source_set), source_set)
    location = next(iter(files))
    stack = _combined(files)
    recipes = {}
    for folder, file in _recipe_files(stack).items():
        if not file.is_file():
            known = ", ".join(sorted(f.parent.name for f in THIRD_PARTY.glob(f"*/{RECIPE_FILE}")))
            raise UserError(
                f"{location.stack_file}: native: there is no {file}.",
                f"name one of {known}, or add the package as docs/native-packages.md shows.",
            )
        recipe = load_with_includes(file, Recipe, IncludedRecipe, "docs/native-packages.md")
        recipes[folder] = recipe.for_vendor(stack.vendor)
    lock_owners = [at for at, own in files.items() if own.model_fields_set & LOCKED_KEYS]
    return Definition(location, stack, recipes, lock_owners, files[location])


def load_stack_file(path: Path) -> StackFile:
    """Reads a stack file at any path with what it includes, but not with what it extends."""
    return load_with_includes(path, StackFile, IncludedStack, _MANUAL, confined=False)


def _lineage(location: StackLocation, source_set: SourceSet) -> dict[StackLocation, StackFile]:
    """Reads a stack's file, then the one that it extends, and so on."""
    files: dict[StackLocation, StackFile] = {}
    while True:
        if (
            not location.stack_file.exists()
            and StackLocation(location.name, SourceSet.UPSTREAM).stack_file.exists()
        ):
            raise UserError(
                f"the stack {location.name} needs sources that the default registries lack.",
                "add --config=upstream to the command; docs/upstream.md says what that needs.",
            )
        files[location] = load_with_includes(location.stack_file, StackFile, IncludedStack, _MANUAL)
        if not (parent := files[location].extends):
            return files
        child = location
        location = StackLocation.of(
            parent, SourceSet.DEFAULT if parent == child.name else source_set
        )
        if location in files or parent not in stack_names():
            raise UserError(
                f"{child.stack_file}: extends: {parent} "
                + ("leads back here." if location in files else "is not a stack."),
                f"name another one of {', '.join(stack_names())}.",
            )


def _combined(files: Mapping[StackLocation, StackFile]) -> Stack:
    file = next(iter(files)).stack_file
    if len(files) == 1 and not load_yaml(file, StackFile, _MANUAL).include:
        return load_yaml(file, Stack, _MANUAL)  # These errors have line numbers.
    layers = [each.model_dump(exclude_unset=True) for each in reversed(list(files.values()))]
    for inherited in layers[:-1]:
        for waiver in inherited.get("audit", {}).get("waivers", []):
            waiver["optional"] = True  # A stack cannot remove a waiver that it inherits.
    return combine(layers, Stack, file)


def _recipe_files(stack: Stack) -> dict[str, Path]:
    """Maps each folder to its recipe file. Of two recipes in one folder, the later one wins."""
    pairs = (name.partition("/")[::2] for name in [*stack.native_if_locked, *stack.native])
    return {
        folder: THIRD_PARTY / folder / (f"{recipe}.yaml" if recipe else RECIPE_FILE)
        for folder, recipe in pairs
    }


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
