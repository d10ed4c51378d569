"""Finds the lines that ask for a stack's packages or limit their versions."""

import functools
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from verlforge.config.definition import Definition
from verlforge.config.lineage import lineage
from verlforge.config.removal import name_in
from verlforge.config.source_paths import is_label
from verlforge.config.source_set import SourceSet
from verlforge.config.stack import StackFile
from verlforge.config.yaml_file import load_yaml, position_of
from verlforge.core.urls import without_credentials

_KEYS = ("debs", "conda", "wheels", "constraints", "overrides", "exclude")
_NATIVE_KEYS = ("native", "native_if_locked")


@dataclass(frozen=True)
class StackLine:
    key: str
    """The stack's key that has this effect, or `dependencies` for those of a project."""
    text: str
    name: str
    where: Callable[[], str] = field(compare=False)
    """Gives FILE:LINE. That parses the file again, so it waits until the line is shown."""

    def __str__(self) -> str:
        return f"`{without_credentials(self.text)}` at {self.where()}"


class StackLines:
    """The lines of a stack, of what it extends and includes, and of its requirements files."""

    def __init__(self, definition: Definition, source_set: SourceSet) -> None:
        self._definition, self._source_set = definition, source_set
        self._lines = list(dict.fromkeys([*self._of_stack(), *self._of_files()]))

    def under(self, *keys: str) -> list[StackLine]:
        return [line for line in self._lines if line.key in keys]

    def naming(self, name: str, *keys: str) -> list[StackLine]:
        name = name_in(name)
        return [line for line in self._by_name.get(name, ()) if line.key in keys]

    @functools.cached_property
    def _by_name(self) -> dict[str, list[StackLine]]:
        lines: dict[str, list[StackLine]] = {}
        for line in self._lines:
            lines.setdefault(line.name, []).append(line)
        return lines

    def _of_stack(self) -> Iterator[StackLine]:
        definition = self._definition
        for key in (*_KEYS, *_NATIVE_KEYS):
            for text in getattr(definition.stack, key):
                where = functools.partial(self._position, key, text)
                if key in _KEYS:
                    yield StackLine(key, text, name_in(text), where)
                elif is_label(text):
                    yield StackLine("native", text, definition.projects[text].name, where)
                elif recipe := definition.recipes.get(text.partition("/")[0]):
                    yield StackLine("native", text, recipe.source.name, where)

    def _of_files(self) -> Iterator[StackLine]:
        files = [("wheels", self._definition.requirements)]
        files += [("dependencies", p.requirements) for p in self._definition.projects.values()]
        for kind, listed in files:
            parts = {kind: listed.wheels, "constraints": listed.constraints}
            for key, lines in (parts | {"overrides": listed.overrides}).items():
                for line in lines:
                    yield StackLine(key, line.text, name_in(line.text), line.origin.__str__)

    def _position(self, key: str, text: str) -> str:
        for file, own in self._files.items():
            if text in (texts := getattr(own, key)):
                return position_of(file, [key, texts.index(text)])
        return str(self._definition.stack_file)

    @functools.cached_property
    def _files(self) -> dict[Path, StackFile]:
        queue = [at.stack_file for at in lineage(self._definition.name, self._source_set)]
        files: dict[Path, StackFile] = {}
        for file in queue:
            if file not in files and file.is_file():
                files[file] = own = load_yaml(file, StackFile, "docs/stacks.md")
                included = [*own.include, *own.include_if_locked]
                queue += [Path(os.path.normpath(file.parent / name)) for name in included]
        return files
