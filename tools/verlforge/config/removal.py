"""The `remove` key, which takes packages out of what a stack inherits."""

import dataclasses
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from packaging.utils import canonicalize_name

from verlforge.config.lineage import StackLocation
from verlforge.config.native import load_project, load_recipe, recipe_files
from verlforge.config.requirements.model import Requirements
from verlforge.config.source_paths import is_label
from verlforge.config.stack import StackFile
from verlforge.core.errors import UserError

_INSTALLING = ("debs", "conda", "wheels", "native", "native_if_locked")
_LIMITING = ("constraints", "overrides")


@dataclass(frozen=True)
class Contribution:
    """What one file of a lineage asks for, itself and through its `requirements`."""

    location: StackLocation
    stack: StackFile
    requirements: Requirements
    python: str

    def installed(self) -> Iterator[set[str]]:
        """Yields the names of each package that it installs. A native one has several."""
        for key in _INSTALLING:
            yield from (self._names(key, text) for text in getattr(self.stack, key))
        yield from ({name_in(line.text)} for line in self.requirements.wheels)

    def without(self, name: str) -> "Contribution":
        # All spellings of a package go, such as a recipe's folder and the project that it builds.
        gone = {name}.union(*(names for names in self.installed() if name in names))

        def kept[T](items: Sequence[T], names: Callable[[T], set[str]]) -> list[T]:
            return [item for item in items if gone.isdisjoint(names(item))]

        stack, listed = self.stack, self.requirements
        changes: dict[str, Any] = {
            key: [text for text in getattr(stack, key) if gone.isdisjoint(self._names(key, text))]
            for key in (*_INSTALLING, *_LIMITING)
            if getattr(stack, key)
        }
        if audited := stack.audit.packages:
            packages = kept(audited, lambda text: {name_in(text)})
            changes["audit"] = stack.audit.model_copy(update={"packages": packages})
        requirements = dataclasses.replace(
            listed,
            wheels=kept(listed.wheels, lambda line: {name_in(line.text)}),
            constraints=kept(listed.constraints, lambda line: {name_in(line.text)}),
            overrides=kept(listed.overrides, lambda line: {name_in(line.text)}),
            projects=kept(listed.projects, lambda each: self._names("native", f"//{each.folder}")),
            without_requirements=kept(listed.without_requirements, lambda text: {text}),
            hashes={key: hashes for key, hashes in listed.hashes.items() if key not in gone},
            index_of={key: index for key, index in listed.index_of.items() if key not in gone},
        )
        return Contribution(
            self.location, stack.model_copy(update=changes), requirements, self.python
        )

    def _names(self, key: str, text: str) -> set[str]:
        stack_file = self.location.stack_file
        if not key.startswith("native"):
            return {name_in(text)}
        if is_label(text):
            return {text, load_project(text, self.python, stack_file, {}).name}
        [(folder, file)] = recipe_files([text]).items()
        return {name_in(folder), load_recipe(file, stack_file).source.name}


def name_in(request: str) -> str:
    """Returns the normalised name in a request for a deb, a conda package or a wheel."""
    return request if is_label(request) else canonicalize_name(re.split(r"[^\w.+-]", request)[0])


def after_removals(lineage: Sequence[Contribution]) -> tuple[list[Contribution], Mapping[str, str]]:
    """Applies each file's `remove` to the files after it, which are its ancestors.

    It also returns each name that must now be absent from the image, with where it was removed.
    """
    remaining: list[Contribution] = []
    absent: dict[str, str] = {}
    for own in reversed(lineage):
        inherited = [n for each in remaining for n in each.installed()] if own.stack.remove else []
        for number, text in enumerate(own.stack.remove):
            name, where = name_in(text), f"{own.location.position_of('remove', number)}: remove"
            if not (matches := [names for names in inherited if name in names]):
                raise UserError(
                    f"{where}: no stack that this one extends lists {text}.",
                    "correct the name. To leave out a Python package that another one requires, "
                    "list it under `exclude`.",
                )
            absent |= dict.fromkeys(set[str]().union(*matches), where)
            remaining = [each.without(name) for each in remaining]
        for names in own.installed() if absent else ():
            absent = {name: where for name, where in absent.items() if name not in names}
        remaining.insert(0, own)
    return remaining, absent
