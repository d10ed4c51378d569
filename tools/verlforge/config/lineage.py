"""Finds a stack's file, and reads it together with the files that it extends."""

from __future__ import annotations

from collections.abc import Container, Sequence
from dataclasses import dataclass
from pathlib import Path

from verlforge.config.includes import combine, load_with_includes
from verlforge.config.source_paths import as_label, is_label
from verlforge.config.source_set import SourceSet
from verlforge.config.stack import IncludedStack, Stack, StackFile
from verlforge.config.workspace import is_borrowed
from verlforge.config.yaml_file import load_yaml, position_of
from verlforge.core.errors import UserError

IMAGES = Path("images")
STACK_FILE = "stack.yaml"
LOCK_FILE = "lock.json"
_MANUAL = "docs/stacks.md"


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

    @property
    def is_borrowed(self) -> bool:
        return is_borrowed(IMAGES / self.name)

    def position_of(self, *keys: str | int) -> str:
        return position_of(self.stack_file, keys)


def stack_names() -> list[str]:
    """Returns the names of the stacks of every source set."""
    patterns = (f"*/{source_set.own(Path(STACK_FILE))}" for source_set in SourceSet)
    return sorted({file.parent.name for pattern in patterns for file in IMAGES.glob(pattern)})


def own_stack_names() -> list[str]:
    return [name for name in stack_names() if not is_borrowed(IMAGES / name)]


def load_stack_file(path: Path) -> StackFile:
    """Reads a stack file at any path with what it includes, but not with what it extends."""
    return load_with_includes(path, StackFile, IncludedStack, _MANUAL, confined=False)


def lineage(
    name: str, source_set: SourceSet, left_out: Container[str] = ()
) -> dict[StackLocation, StackFile]:
    """Reads a stack's file, then the one that it extends, and so on."""
    files: dict[StackLocation, StackFile] = {}
    location = StackLocation.of(name, source_set)
    while True:
        if (
            not location.stack_file.exists()
            and StackLocation(location.name, SourceSet.UPSTREAM).stack_file.exists()
        ):
            raise UserError(
                f"the stack {location.name} needs sources that the default registries lack.",
                "add --config=upstream to the command; docs/upstream.md says what that needs.",
            )
        own = load_with_includes(
            location.stack_file, StackFile, IncludedStack, _MANUAL, left_out=left_out
        )
        files[location] = _with_labels(own, location)
        if not (parent := own.extends):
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


def _with_labels(own: StackFile, location: StackLocation) -> StackFile:
    """Spells the paths from the top of the workspace, so that other stacks can inherit them."""

    def label(text: str, key: str) -> str:
        return as_label(text, location.stack_file.parent, f"{location.position_of(key)}: {key}")

    def source(to: str, text: str) -> str:
        try:
            path = text if text.startswith("@") else as_label(text, location.stack_file.parent, "")
        except UserError as error:
            where = f"{location.position_of('copy', to)}: copy"
            raise UserError(where + error.problem, error.fix) from None
        return text if ":" in text else path  # With a colon, it may name a target.

    changes = {
        "copy": {
            to: each.model_copy(update={"source": source(to, each.source)})
            for to, each in own.copy.items()
        },
        "native": [label(text, "native") if is_label(text) else text for text in own.native],
        "requirements": [
            each.model_copy(update={"file": label(each.file, "requirements")})
            for each in own.requirements
        ],
        "recipes": {
            name: each.model_copy(update={"patches": [label(p, "recipes") for p in each.patches]})
            for name, each in own.recipes.items()
        },
    }
    return own.model_copy(update={key: value for key, value in changes.items() if value})


def combined(files: Sequence[StackFile], stack_file: Path) -> Stack:
    """Merges a lineage. The stack's own file is the first."""
    if len(files) == 1:
        own = load_yaml(stack_file, StackFile, _MANUAL)
        if not (own.include or own.include_if_locked):
            load_yaml(stack_file, Stack, _MANUAL)  # These errors have line numbers.
    # Each file's `recipes` is applied in turn, since a later `source` replaces an earlier one.
    layers = [each.model_dump(exclude_unset=True, exclude={"recipes"}) for each in reversed(files)]
    for inherited in layers[:-1]:
        for waiver in inherited.get("audit", {}).get("waivers", []):
            waiver["optional"] = True  # A stack cannot remove a waiver that it inherits.
    for number, layer in enumerate(layers):
        if any("entrypoint" in later for later in layers[number + 1 :]):
            layer.pop("cmd", None)  # It was meant for another entry point.
    return combine(layers, Stack, stack_file)
