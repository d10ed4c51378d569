"""A stack together with its recipes and its lock."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from verlforge.config.recipe import Recipe
from verlforge.config.source_set import SourceSet
from verlforge.config.stack import LOCKED_KEYS, Stack, StackFile
from verlforge.config.workspace import is_borrowed
from verlforge.config.yaml_file import load_yaml, merged
from verlforge.core.errors import UserError
from verlforge.core.lockfile import Lock, read_lock

IMAGES = Path("images")
THIRD_PARTY = Path("third_party")
STACK_FILE = "stack.yaml"
LOCK_FILE = "lock.json"
RECIPE_FILE = "package.yaml"
_MANUAL = "docs/stacks.md"
_NEVER_APPENDED = ("architectures", "cmd")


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
    place: StackLocation
    stack: Stack
    recipes: Mapping[str, Recipe]
    """By folder name, with the vendor's settings merged in."""
    lock_owners: list[StackLocation]
    """The stack whose lock this one uses, then those that it extends and that have their own."""
    own: StackFile
    """Without what it inherits. It cannot remove that, so only these patterns must match."""

    @property
    def name(self) -> str:
        return self.place.name

    @property
    def stack_file(self) -> Path:
        return self.place.stack_file

    @property
    def lock_file(self) -> Path:
        return self.lock_owners[0].lock_file

    def recipe_file(self, folder: str) -> Path:
        return _recipe_files(self.stack)[folder]

    def requested(self) -> dict[str, str]:
        """Digests of just the parts that decide what is locked. Order and comments do not."""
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
        return {key: digest_of(part) for key, part in parts.items()}

    def as_locked(self, lock: Lock) -> Definition:
        """Without those packages of `native_if_locked` that were added after the lock was made."""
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
        requested = self.as_locked(lock).requested()
        if changed := sorted({key for key, _ in requested.items() ^ lock.requested.items()}):
            raise UserError(
                f"{self.lock_file} is stale: {', '.join(changed)} changed.",
                f"run {source_set.lock_command(self.name)} {commit}",
            )
        return lock


def stack_names() -> list[str]:
    """Of every source set."""
    patterns = (f"*/{source_set.own(Path(STACK_FILE))}" for source_set in SourceSet)
    return sorted({file.parent.name for pattern in patterns for file in IMAGES.glob(pattern)})


def own_stack_names() -> list[str]:
    return [name for name in stack_names() if not is_borrowed(IMAGES / name)]


def stacks_with_locks(source_set: SourceSet) -> list[str]:
    """Those with a lock of their own in this source set."""
    places = [StackLocation(name, source_set) for name in own_stack_names()]
    return [
        place.name
        for place in places
        if place.stack_file.exists()
        and load_definition(place.name, source_set).lock_owners[0] == place
    ]


def load_definition(name: str, source_set: SourceSet = SourceSet.DEFAULT) -> Definition:
    files = _lineage(StackLocation.of(name, source_set), source_set)
    place = next(iter(files))
    stack = _combined(files)
    recipes = {}
    for folder, file in _recipe_files(stack).items():
        if not file.is_file():
            known = ", ".join(sorted(f.parent.name for f in THIRD_PARTY.glob(f"*/{RECIPE_FILE}")))
            raise UserError(
                f"{place.stack_file}: native: there is no {file}.",
                f"name one of {known}, or add the package as docs/native-packages.md shows.",
            )
        recipe = load_yaml(file, Recipe, "docs/native-packages.md")
        recipes[folder] = recipe.for_vendor(stack.vendor)
    lock_owners = [at for at, own in files.items() if own.model_fields_set & LOCKED_KEYS]
    return Definition(place, stack, recipes, lock_owners, files[place])


def _lineage(place: StackLocation, source_set: SourceSet) -> dict[StackLocation, StackFile]:
    """A stack's file, then the one that it extends, and so on."""
    files: dict[StackLocation, StackFile] = {}
    while True:
        if (
            not place.stack_file.exists()
            and StackLocation(place.name, SourceSet.UPSTREAM).stack_file.exists()
        ):
            raise UserError(
                f"the stack {place.name} needs sources that the default registries lack.",
                "add --config=upstream; see docs/upstream.md.",
            )
        files[place] = load_yaml(place.stack_file, StackFile, _MANUAL)
        if not (parent := files[place].extends):
            return files
        child = place
        place = StackLocation.of(parent, SourceSet.DEFAULT if parent == child.name else source_set)
        if place in files or parent not in stack_names():
            raise UserError(
                f"{child.stack_file}: extends: {parent} "
                + ("leads back here." if place in files else "is not a stack."),
                f"name another one of {', '.join(stack_names())}.",
            )


def _combined(files: Mapping[StackLocation, StackFile]) -> Stack:
    file = next(iter(files)).stack_file
    if len(files) == 1:
        return load_yaml(file, Stack, _MANUAL)  # Its errors have line numbers.
    keys: dict[str, Any] = {}
    for own in (each.model_dump(exclude_unset=True) for each in reversed(list(files.values()))):
        for inherited in keys.get("audit", {}).get("waivers", []):
            inherited["optional"] = True  # A stack cannot remove it.
        keys = merged(keys, own) | {key: own[key] for key in _NEVER_APPENDED if key in own}
    try:
        return Stack.model_validate(keys)
    except ValidationError as error:
        detail = error.errors()[0]
        cause = ": ".join([*map(str, detail["loc"]), detail["msg"].removeprefix("Value error, ")])
        raise UserError(f"{file}: {cause}.", "make it suit the stack that it extends.") from error


def _recipe_files(stack: Stack) -> dict[str, Path]:
    """By folder. Of two recipes of one folder, the later is taken."""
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
    """The name of the lock's set that holds one build's source and root."""
    return f"build:{name}"


def downloads_set(name: str) -> str:
    """The name of the lock's set that holds one build's `downloads`."""
    return f"downloads:{name}"


def sources_set(name: str) -> str:
    """The name of the lock's set that holds one build's `sources`."""
    return f"sources:{name}"
