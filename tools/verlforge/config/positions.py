"""Finds the line that set a value of a stack, which may lie in a file that the stack inherits."""

import functools
import os
import posixpath
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from verlforge.config.definition import Definition
from verlforge.config.lineage import lineage
from verlforge.config.source_set import SourceSet
from verlforge.config.workspace import VERLFORGE
from verlforge.config.yaml_text import parse_yaml, read_tree


class Positions:
    """The files are read when they are first needed."""

    def __init__(self, definition: Definition) -> None:
        self._definition = definition
        self._ranks: dict[str, int] = {}

    def of(self, key: str, entry: str | int | None = None) -> str:
        """Returns FILE:LINE. `entry` is a key of a mapping, or an index into the merged list."""
        if isinstance(entry, str) and (key, entry) not in self._found:
            entry = _normal(key, entry)
        return self._found.get((key, entry), str(self._definition.stack_file))

    def rank(self, key: str, entry: str) -> int:
        """Numbers the files in the order in which they are merged."""
        file = self.of(key, entry).rpartition(":")[0]
        return self._ranks.get(file, 0)

    @functools.cached_property
    def _found(self) -> dict[tuple[str, str | int | None], str]:
        found: dict[tuple[str, str | int | None], str] = {}
        lengths: dict[str, int] = {}
        known = (self._definition.location, *self._definition.lock_owners)
        is_upstream = any(location.source_set is SourceSet.UPSTREAM for location in known)
        source_set = SourceSet.UPSTREAM if is_upstream else SourceSet.DEFAULT
        for location in reversed(lineage(self._definition.name, source_set)):
            for file, data in _with_included(location.stack_file, set()):
                self._ranks[str(file)] = max(self._ranks.values(), default=0) + 1
                tops = _children(read_tree(file, "")[1])
                for key, value in data.items():
                    line, node = tops.get(key, (1, None))
                    found[key, None], entries = f"{file}:{line}", _children(node)
                    start = lengths.get(key, 0)
                    if isinstance(value, list):
                        lengths[key] = start + len(value)
                        for number in range(len(value)):
                            found[key, start + number] = f"{file}:{entries.get(number, [line])[0]}"
                    for name in value if isinstance(value, dict) else ():
                        position = f"{file}:{entries.get(name, [line])[0]}"
                        found[key, name] = found[key, _normal(key, name)] = position
        return found


def _normal(key: str, entry: str) -> str:
    """The slash at the end of a destination of `copy` has a meaning."""
    path = posixpath.normpath(f"/{entry.lstrip('/')}") if "/" in entry else entry
    return path + "/" * (key == "copy" and entry.endswith(("/", "/.")))


def _with_included(file: Path, seen: set[Path]) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Yields the files in the order in which they are merged."""
    seen.add(file.resolve())
    data = parse_yaml(file, "")[0]
    for name in [*(data.get("include") or []), *(data.get("include_if_locked") or [])]:
        near = Path(os.path.normpath(file.parent / name))
        candidates = (near, file.resolve().parent / name, VERLFORGE / near)
        included = next(filter(Path.is_file, candidates))
        if included.resolve() not in seen:
            yield from _with_included(included, seen)
    yield file, {key: value for key, value in data.items() if value is not None}


def _children(node: yaml.Node | None) -> dict[str | int, tuple[int, yaml.Node | None]]:
    if isinstance(node, yaml.SequenceNode):
        return {at: (item.start_mark.line + 1, item) for at, item in enumerate(node.value)}
    if isinstance(node, yaml.MappingNode):
        return {key.value: (key.start_mark.line + 1, value) for key, value in node.value}
    return {}
