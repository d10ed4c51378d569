"""Reads uv.lock by walking its graph from the project's dependencies.

`uv export` would do the same, but it reads other files, and downloads each file that has no hash.
The tests compare the two.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

from pydantic import AliasChoices, Field

from verlforge.config.requirements import choices, entries, files, locked, target
from verlforge.config.requirements.model import Line, Requirements, combined
from verlforge.config.requirements.pyproject_file import Conflict
from verlforge.config.requirements.toml_file import Table, TomlFile
from verlforge.core.errors import UserError

_WRITE_AGAIN = "run `uv lock` to write the file again."


class _Edge(Table):
    name: str
    version: str | None = None
    source: dict[str, str] | None = None
    extra: list[str] = Field(default=[], validation_alias=AliasChoices("extra", "extras"))
    marker: str | None = None


class _File(Table):
    hash: str | None = None


class _Metadata(Table):
    provides_extras: list[str] = []
    requires_dev: dict[str, Any] = {}


class _Package(Table):
    name: str
    version: str | None = None
    source: dict[str, str]
    resolution_markers: list[str] = []
    dependencies: list[_Edge] = []
    optional_dependencies: dict[str, list[_Edge]] = {}
    groups: dict[str, list[_Edge]] = Field(
        default={}, validation_alias=AliasChoices("dev-dependencies", "dependency-groups")
    )
    sdist: _File | None = None
    wheels: list[_File] = []
    metadata: _Metadata = _Metadata()


class _Named(Table):
    name: str


class _Scoped(Table):
    """An override or an exclusion that applies to the requirements of one package."""

    package: _Named


class _Manifest(Table):
    members: list[str] = []
    dependency_groups: dict[str, list[_Edge]] = {}
    overrides: list[_Edge | _Scoped] = []
    excludes: list[str | _Scoped] = []
    dependency_metadata: list[_Named] = []


class _Lock(Table):
    version: int
    requires_python: str | None = None
    supported_markers: list[str] = []
    conflicts: list[list[Conflict]] = []
    manifest: _Manifest = _Manifest()
    package: list[_Package] = []


def read_uv_lock(
    path: Path, extras: Sequence[str], groups: Sequence[str], python: str
) -> Requirements:
    """Returns the pins of the project's dependencies, but not the project itself."""
    graph = _Graph(TomlFile(files.read_text(path, str(path)), str(path)), python)
    reached, in_use = graph.select(extras, groups)
    pins: dict[str, Requirements] = {}
    unresolved = []
    for number in sorted(reached):
        package, origin = graph.lock.package[number], graph.origins[number]
        if number == graph.root or "virtual" in package.source:
            continue
        if package.name in pins:
            raise UserError(
                f"{origin}: the chosen extras and groups need two versions of {package.name}.",
                f"choose fewer of them, or {_WRITE_AGAIN}",
            )
        pins[package.name] = _pin(package, path.parent, origin)
        # Such a package may name branches and folders of its own, which the lock has pinned.
        unresolved += [] if "registry" in package.source else [package.name]
    changes = _changed_requirements(graph, reached, in_use, pins)
    return combined([*pins.values(), *changes, Requirements(without_requirements=unresolved)])


class _Graph:
    """Packages are known by their place in the file, since one name can have several versions."""

    def __init__(self, toml: TomlFile, python: str) -> None:
        self.toml, self.python = toml, python
        if toml.data.get("version", 1) != 1:
            raise UserError(
                f"{toml.origin('version')}: only version 1 of uv's lock format can be read.",
                "run `uv export -o pylock.toml`, and name that file under `requirements`.",
            )
        self.lock = toml.as_model(_Lock, _WRITE_AGAIN)
        self.origins = toml.origins_of_tables("package")
        self._by_name = defaultdict(list)
        self.root = None
        for number, package in enumerate(self.lock.package):
            self._by_name[package.name].append(number)
            if "." in (package.source.get("editable"), package.source.get("virtual")):
                self.root = number
        target.check_python(self.lock.requires_python, python, toml.origin("requires-python"))
        if not self._any_applies(self.lock.supported_markers, toml.name, ()):
            raise UserError(
                f"{toml.origin('supported-markers')}: the lock does not cover Python {python} on "
                "x86-64 Linux.",
                f"add that platform to `environments` under [tool.uv], and {_WRITE_AGAIN}",
            )

    def select(self, extras: Sequence[str], groups: Sequence[str]) -> tuple[set[int], set[str]]:
        """Returns the packages to install, and the project's extras that are in use."""
        start, chosen = self._start(extras, groups)
        # Which edges apply depends on the extras in use, and an edge can bring in another extra.
        declared = {_key(item): item for items in self.lock.conflicts for item in items}
        active = chosen & declared.keys()
        for _ in range(len(declared) + 1):
            reached = self._walk(start, active)
            used = (Conflict(package=self.lock.package[n].name, extra=e) for n, e in reached)
            before, active = active, (chosen | set(map(_key, used))) & declared.keys()
            if active == before:
                break
        for items in self.lock.conflicts:
            names = [i.extra or i.group or str(i.package) for i in items if _key(i) in active]
            if len(names) > 1:
                raise choices.conflict(names, self.toml.origin("conflicts"))
        return {n for n, _ in reached}, {e for n, e in reached if e and n == self.root}

    def _start(self, extras: Sequence[str], groups: Sequence[str]) -> tuple[list[_Edge], set[str]]:
        """A uv workspace with no project at its top stands for all of its members."""
        manifest = self.lock.manifest
        if self.root is None:
            origin = self.toml.origin("manifest")
            members = [self._target(_Edge(name=name), origin, ()) for name in manifest.members]
            tops = [self.lock.package[number] for number in members]
        else:
            origin, tops = self.origins[self.root], [self.lock.package[self.root]]
        if not tops and not groups:
            raise UserError(
                f"{self.toml.name}:1: the lock has no project in it.",
                f"choose `groups` under the stack's `requirements`, or {_WRITE_AGAIN}",
            )
        offered = {e for p in tops for e in [*p.optional_dependencies, *p.metadata.provides_extras]}
        extras = choices.chosen("extra", extras, offered, origin)
        offered = {g for p in tops for g in [*p.groups, *p.metadata.requires_dev]}
        groups = choices.chosen("group", groups, offered | set(manifest.dependency_groups), origin)
        start = [edge for group in groups for edge in manifest.dependency_groups.get(group, [])]
        chosen = []
        for top in tops:
            start.append(_Edge(name=top.name, source=top.source, extra=extras))
            start += [edge for group in groups for edge in top.groups.get(group, [])]
            chosen += [Conflict(package=top.name, extra=extra) for extra in extras]
            chosen += [Conflict(package=top.name, group=group) for group in groups]
        return start, set(map(_key, chosen))

    def _walk(self, start: list[_Edge], active: Collection[str]) -> set[tuple[int, str | None]]:
        """Returns each package that is reached, alone and with each of its extras in use."""
        reached: set[tuple[int, str | None]] = set()
        pending = [(edge, f"{self.toml.name}:1") for edge in start]
        while pending:
            edge, origin = pending.pop()
            if not target.applies(edge.marker, self.python, origin, active):
                continue
            number = self._target(edge, origin, active)
            package = self.lock.package[number]
            for extra in [None, *edge.extra]:
                if (number, extra) not in reached:
                    reached.add((number, extra))
                    optional = package.optional_dependencies
                    edges = optional.get(extra, []) if extra else package.dependencies
                    pending += [(each, self.origins[number]) for each in edges]
        return reached

    def _target(self, edge: _Edge, origin: str, active: Collection[str]) -> int:
        """An edge gives a version and a source only where the name alone is ambiguous."""
        found = [
            number
            for number in self._by_name[edge.name]
            if edge.version in (None, self.lock.package[number].version)
            and edge.source in (None, self.lock.package[number].source)
        ]
        if len(found) > 1:  # The groups of a workspace's top give only names.
            forks = {number: self.lock.package[number].resolution_markers for number in found}
            found = [n for n in found if self._any_applies(forks[n], origin, active)]
        if len(found) != 1:
            raise UserError(
                f"{origin}: the lock does not have exactly one entry for {edge.name!r}.",
                _WRITE_AGAIN,
            )
        return found[0]

    def _any_applies(self, markers: list[str], origin: str, active: Collection[str]) -> bool:
        return not markers or any(target.applies(m, self.python, origin, active) for m in markers)


def _key(item: Conflict) -> str:
    """Returns the name by which uv's markers refer to a package, or to its extra or group."""
    package = f"{len(item.package or '')}-{item.package}"
    if item.extra:
        return f"extra-{package}-{item.extra}"
    return f"group-{package}-{item.group}" if item.group else f"project-{package}"


def _pin(package: _Package, folder: Path, origin: str) -> Requirements:
    name, source = package.name, package.source
    if path := source.get("editable") or source.get("directory"):
        return locked.from_folder(name, folder / path, origin)
    if "git" in source:
        url, _, commit = source["git"].partition("#")
        repository, _, query = url.partition("?")
        settings = dict(parse_qsl(query))
        if not commit or settings.keys() - {"rev", "tag", "branch", "subdirectory"}:
            raise UserError(
                f"{origin}: the git source of {name} has no commit, or has a setting such as "
                "`lfs` that is not supported.",
                f"take the setting out of pyproject.toml, and {_WRITE_AGAIN}",
            )
        url = entries.git_url(repository, commit, settings.get("subdirectory"))
        return locked.from_url(name, url, origin)
    if "registry" in source:
        found = locked.from_index(name, package.version, source["registry"], origin)
    elif "url" in source:
        found = locked.from_url(name, source["url"], origin)
    else:
        raise entries.local_archive(source.get("path", name), origin)
    hashes = [each.hash for each in (package.sdist, *package.wheels) if each]
    return locked.with_hashes(found, hashes, origin)


def _changed_requirements(
    graph: _Graph, reached: set[int], extras: set[str], pins: dict[str, Requirements]
) -> Iterator[Requirements]:
    """Repeats what the lock's author changed in packages' requirements, so that the pins fit."""
    manifest, origin = graph.lock.manifest, graph.toml.origin("manifest", "overrides")
    scoped = [
        e.package for e in [*manifest.overrides, *manifest.excludes] if isinstance(e, _Scoped)
    ]
    replaced = [each.name for each in [*scoped, *manifest.dependency_metadata]]
    yield Requirements(
        exclude=[name for name in manifest.excludes if isinstance(name, str) and name not in pins],
        without_requirements=[name for name in replaced if name in pins],
    )
    versions = {graph.lock.package[n].name: graph.lock.package[n].version for n in reached}
    overrides = [each for each in manifest.overrides if isinstance(each, _Edge)]
    applying = {
        o.name: o for o in overrides if target.applies(o.marker, graph.python, origin, extras)
    }
    for name in dict.fromkeys(override.name for override in overrides):
        if name in pins:
            wanted = ",".join(applying[name].extra) if name in applying else ""
            version = f"=={versions[name]}" if versions[name] else ""
            override = entries.parsed(f"{name}[{wanted}]{version}", origin)
            yield Requirements(overrides=[Line(str(override), origin)])
        elif name not in applying:
            yield Requirements(exclude=[name])
