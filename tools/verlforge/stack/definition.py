"""A stack together with its recipes and its lock."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from verlforge.errors import UserError
from verlforge.lockfile import Lock, read_lock
from verlforge.stack.model import Stack, StackHeader, Variant
from verlforge.stack.recipe import Recipe
from verlforge.stack.yaml_file import load_yaml

IMAGES = Path("images")
THIRD_PARTY = Path("third_party")
STACK_FILE = "stack.yaml"
LOCK_FILE = "lock.json"
RECIPE_FILE = "package.yaml"
_MANUAL = "docs/stacks.md"


@dataclass(frozen=True)
class Definition:
    """Paths are relative to the workspace, which must be the working directory."""

    name: str
    stack: Stack
    recipes: Mapping[str, Recipe]
    """By folder name, with the vendor's settings merged in."""

    @property
    def stack_file(self) -> Path:
        return IMAGES / self.name / STACK_FILE

    @property
    def lock_file(self) -> Path:
        return IMAGES / (self.stack.extends or self.name) / LOCK_FILE

    def requested(self) -> dict[str, str]:
        """Digests of just the parts that decide what is locked. Order and comments do not."""
        keys = (
            "apt",
            "debs",
            "conda",
            "wheels",
            "constraints",
            "overrides",
            "exclude",
            "without_requirements",
        )
        parts: dict[str, Any] = self.stack.model_dump(include=set(keys), exclude_defaults=True)
        resolved: dict[str, Any] = {
            "source": True,
            "requires": True,
            "requires_file": True,
            "build": {"debs", "conda", "wheels", "downloads"},
        }
        for folder, recipe in self.recipes.items():
            part = recipe.model_dump(include=resolved, exclude_defaults=True)
            parts[str(THIRD_PARTY / folder)] = {k: v for k, v in part.items() if v != {}}
        return {key: digest_of(part) for key, part in parts.items()}

    def current_lock(self) -> Lock:
        fix = f"run `tools/bazel run //tools:lock -- {self.name}` and commit {self.lock_file}."
        if not self.lock_file.exists():
            raise UserError(f"{self.stack_file} has no lock.", fix)
        lock = read_lock(self.lock_file)
        if changed := sorted({key for key, _ in self.requested().items() ^ lock.requested.items()}):
            raise UserError(f"{self.lock_file} is stale: {', '.join(changed)} changed.", fix)
        return lock


def stack_names() -> list[str]:
    return sorted(file.parent.name for file in IMAGES.glob(f"*/{STACK_FILE}"))


def load_definition(name: str) -> Definition:
    stack_file = IMAGES / name / STACK_FILE
    stack = _load_stack(stack_file)
    recipes = {}
    for folder in stack.native:
        if not (file := THIRD_PARTY / folder / RECIPE_FILE).is_file():
            known = ", ".join(sorted(f.parent.name for f in THIRD_PARTY.glob(f"*/{RECIPE_FILE}")))
            raise UserError(
                f"{stack_file}: native: there is no {file}.",
                f"name one of {known}, or add the package as docs/native-packages.md shows.",
            )
        recipes[folder] = load_yaml(file, Recipe, "docs/native-packages.md").for_vendor(
            stack.vendor
        )
    return Definition(name, stack, recipes)


def _load_stack(file: Path) -> Stack:
    if not (base := load_yaml(file, StackHeader, _MANUAL).extends):
        return load_yaml(file, Stack, _MANUAL)
    inherited = load_yaml(IMAGES / base / STACK_FILE, Stack, _MANUAL).model_dump()
    own = load_yaml(file, Variant, _MANUAL).model_dump(exclude_unset=True)
    try:
        return Stack.model_validate(inherited | own)
    except ValidationError as error:
        cause = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise UserError(f"{file}: {cause}.", f"make it suit the stack {base}.") from error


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
