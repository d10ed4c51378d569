"""Reads the dependencies that a pyproject.toml states, without running any build."""

import dataclasses
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.markers import Marker
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from verlforge.config.requirements import choices, entries, files, target
from verlforge.config.requirements.model import Line, Requirements, combined
from verlforge.config.requirements.pyproject_file import FileList, PyprojectFile
from verlforge.config.requirements.requirements_txt import logical_lines
from verlforge.config.requirements.uv_settings import apply_uv_settings, check_conflicts
from verlforge.config.requirements.uv_sources import Sources
from verlforge.core.errors import UserError

_DEFAULT_BUILD_REQUIRES = ("setuptools", "wheel")


@dataclass(frozen=True)
class Project:
    name: str
    version: str | None
    """None if the build computes it."""
    extras: list[str]
    requirements: Requirements
    """What the built package requires. What an extra adds has the marker `extra == "NAME"`."""
    build_requires: list[str]


def read_project(
    folder: Path, python: str = "3.12", extras: Sequence[str] | None = None
) -> Project:
    """Reads a project that is to be built. `extras` limits the extras whose needs are read."""
    file = PyprojectFile.of_project(files.inside(folder, str(folder)), str(folder))
    lists = _Lists(file, python)
    always = lists.select([""], [])[0]
    parts = [always, lists.sources.general_indexes()]
    for extra in lists.chosen_extras(lists.extras if extras is None else extras):
        added = lists.select(["", extra], [])[0]
        new = (line for line in added.wheels if line not in always.wheels)
        wheels = [Line(_of_extra(line, extra), line.origin) for line in new]
        # Extras may disagree about a package's index, and it is not known here which are used.
        index_of = {} if extras is None else added.index_of
        parts.append(dataclasses.replace(added, wheels=wheels, index_of=index_of))
    build_requires = [
        entries.line_of(requirement, origin).text
        for text in file.tables.build_system.requires or _DEFAULT_BUILD_REQUIRES
        for origin in [file.toml.origin("build-system", value=text)]
        if target.applies((requirement := entries.parsed(text, origin)).marker, python, origin)
    ]
    return Project(str(file.name), _version(file), lists.extras, combined(parts), build_requires)


def read_pyproject(
    path: Path, extras: Sequence[str], groups: Sequence[str], python: str
) -> Requirements:
    """Returns the dependencies of a project, but not the project itself."""
    file = PyprojectFile.of(path.parent, str(path))
    if not file.name and not groups:
        raise file.no_project_table()
    lists = _Lists(file, python)
    groups = choices.chosen("group", groups, lists.groups, file.toml.origin("dependency-groups"))
    found, in_use = lists.select(["", *lists.chosen_extras(extras)], groups)
    found = apply_uv_settings(found, lists.sources, in_use, lists.names())
    return found + lists.sources.general_indexes()


def dependencies_of(text: str, origin: str) -> list[str] | None:
    """Returns the requirements that the built package has, or None if only a build can tell."""
    file = PyprojectFile(text, origin)
    project = file.tables.project
    if not project or {"dependencies", "optional-dependencies"} & set(project.dynamic):
        return None
    return [
        _of_extra(Line(text, file.toml.origin("project", value=text)), canonicalize_name(extra))
        for extra, texts in {"": project.dependencies, **project.optional_dependencies}.items()
        for text in texts
    ]


def _of_extra(line: Line, extra: str) -> str:
    requirement = entries.parsed(line.text, line.origin)
    if extra:
        if not re.fullmatch("[a-z0-9-]+", extra):
            raise UserError(
                f"{line.origin}: {extra!r} is not a valid name for an extra.",
                "use only letters, digits, '-', '_' and '.'.",
            )
        marker = Marker(f'extra == "{extra}"')
        requirement.marker = requirement.marker & marker if requirement.marker else marker
    return str(requirement)


def _version(file: PyprojectFile) -> str | None:
    version = file.tables.project.version if file.tables.project else None
    try:
        return None if version is None else str(Version(version))
    except InvalidVersion:
        raise UserError(
            f"{file.toml.origin('project', 'version')}: {version!r} is not a valid version.",
            'write it like version = "1.0".',
        ) from None


class _Lists:
    """A file's lists of requirements. The extra named "" is the list `dependencies`."""

    def __init__(self, file: PyprojectFile, python: str) -> None:
        self._file, self._python, self._project = file, python, file.tables.project
        self._dynamic = self._project.dynamic if self._project else []
        self._from_files = file.tables.tool.setuptools.dynamic
        self.sources = Sources(file, python)
        keys = [*self._project.optional_dependencies] if self._project else []
        if "optional-dependencies" in self._dynamic:
            keys += self._from_files.optional_dependencies
        self._extra_keys: dict[str, str] = {canonicalize_name(key): key for key in keys}
        self.extras = sorted(self._extra_keys)
        keys = [*file.tables.dependency_groups, *["dev"] * bool(file.uv.dev_dependencies)]
        self.groups: dict[str, str] = {canonicalize_name(key): key for key in keys}
        if self._project:
            origin = file.toml.origin("project", "requires-python")
            target.check_python(self._project.requires_python, python, origin)

    def chosen_extras(self, wanted: Sequence[str], origin: str | None = None) -> list[str]:
        if wanted and not self.extras and "optional-dependencies" in self._dynamic:
            raise self._only_a_build_knows("optional-dependencies")
        origin = origin or self._file.toml.origin("project", "optional-dependencies")
        return choices.chosen("extra", wanted, self.extras, origin)

    def select(self, extras: Sequence[str], groups: Sequence[str]) -> tuple[Requirements, set[str]]:
        """Returns the requirements, and all the extras that they came from."""
        lists = [*((extra, "") for extra in extras), *(("", group) for group in groups)]
        parts = []
        for extra, group in lists:  # The list grows as one extra or group names another.
            lines, included = self._group(group) if group else (list(self._extra(extra)), [])
            more = [("", name) for name in included]
            for line in lines:
                requirement = entries.parsed(line.text, line.origin)
                if not target.applies(requirement.marker, self._python, line.origin, extras):
                    continue
                if requirement.name == self._file.name:
                    own = self.chosen_extras(sorted(requirement.extras), line.origin)
                    more += [(name, "") for name in own]
                else:
                    parts.append(self.sources.locate(requirement, line.origin, extra, group))
            lists += [each for each in dict.fromkeys(more) if each not in lists]
        in_use = {extra for extra, _ in lists if extra}
        check_conflicts(self._file, in_use, {group for _, group in lists if group})
        return combined(parts), in_use

    def names(self) -> set[str]:
        """Returns the packages that any extra or group lists."""
        lists: list[Sequence[object]] = [self._file.uv.dev_dependencies]
        lists += self._file.tables.dependency_groups.values()
        lists += self._project.optional_dependencies.values() if self._project else []
        texts = (text for texts in lists for text in texts if isinstance(text, str))
        return {canonicalize_name(re.split(r"[^\w.-]", text.strip())[0]) for text in texts}

    def _extra(self, name: str) -> Iterator[Line]:
        if not self._project:
            return
        if name:
            keys = ["optional-dependencies", self._extra_keys[name]]
            texts = self._project.optional_dependencies.get(keys[1], [])
            listed = self._from_files.optional_dependencies.get(keys[1])
        else:
            keys, texts = ["dependencies"], self._project.dependencies
            listed = self._from_files.dependencies
        yield from (Line(t, self._file.toml.origin("project", *keys, value=t)) for t in texts)
        if keys[0] in self._dynamic:
            if not listed or not listed.file:
                raise self._only_a_build_knows(keys[0])
            yield from self._lines_in(listed)

    def _lines_in(self, listed: FileList) -> Iterator[Line]:
        for path in [listed.file] if isinstance(listed.file, str) else listed.file:
            origin = self._file.toml.origin("setuptools", "dynamic", value=path)
            for line in logical_lines(files.inside(self._file.folder / path, origin), origin):
                if line.text.startswith("-"):
                    raise UserError(
                        f"{line.origin}: setuptools reads this file for {origin}, and accepts no "
                        "options in it.",
                        "remove this line. `file` can be a list of several files.",
                    )
                yield line

    def _group(self, name: str) -> tuple[list[Line], list[str]]:
        """Returns a group's own requirements, and the groups that it includes."""
        toml, key = self._file.toml, self.groups[name]
        lines, included = [], []
        for item in self._file.tables.dependency_groups.get(key, []):
            text = item if isinstance(item, str) else item.include_group
            origin = toml.origin("dependency-groups", key, value=text)
            if isinstance(item, str):
                lines.append(Line(text, origin))
            else:
                included += choices.chosen("group", [text], self.groups, origin)
        for text in self._file.uv.dev_dependencies if name == "dev" else []:
            lines.append(Line(text, toml.origin("uv", "dev-dependencies", value=text)))
        return lines, included

    def _only_a_build_knows(self, key: str) -> UserError:
        return UserError(
            f"{self._file.toml.origin('project', 'dynamic')}: `{key}` is dynamic, so only "
            "running the build would tell what the project requires.",
            f"take `{key}` out of `dynamic`, and list them under [project]. With setuptools, "
            "[tool.setuptools.dynamic] can instead name a file, as in dependencies = {file = "
            f'"requirements.txt"}}.{self._file.poetry_hint()}',
        )
