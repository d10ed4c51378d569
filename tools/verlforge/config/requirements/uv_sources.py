"""Follows `[tool.uv.sources]`, which says where a project's dependencies come from."""

import functools
from collections.abc import Iterator
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from verlforge.config import workspace
from verlforge.config.requirements import entries, files, target
from verlforge.config.requirements.model import Requirements, combined
from verlforge.config.requirements.pyproject_file import (
    NAME,
    PyprojectFile,
    Source,
    local_path,
    project_at,
)
from verlforge.core.errors import UserError


class Sources:
    """The sources and indexes of a project, and those of the uv workspace that it is in."""

    def __init__(self, file: PyprojectFile, python: str) -> None:
        self.file, self.python = file, python
        self.root = _workspace_root(file)
        self._files = [file] if self.root is file else [file, self.root]

    def locate(
        self, requirement: Requirement, origin: str, extra: str = "", group: str = ""
    ) -> Requirements:
        """Returns a requirement of the given extra or group, pointed at its source."""
        if found := self._source(requirement.name, extra, group):
            return self._follow(requirement, origin, *found)
        if not requirement.url:
            return Requirements(wheels=[entries.line_of(requirement, origin)])
        if path := local_path(requirement.url, origin):
            return project_at(self.file.folder / path, requirement, origin)
        return entries.remote(requirement, requirement.url, origin)

    def general_indexes(self) -> Requirements:
        """Returns the indexes in which uv would look for any package."""
        return combined(
            entries.index(url, file.toml.origin("uv", value=url))
            for file in self._files
            for url in [
                *(index.url for index in file.uv.index if not index.explicit),
                file.uv.index_url,
                *file.uv.extra_index_url,
            ]
            if url
        )

    def _source(
        self, name: str, extra: str, group: str
    ) -> tuple[Source, PyprojectFile, str] | None:
        for file in [] if self.root.uv.no_sources else self._files:
            for key, sources in file.uv.sources.items():
                if canonicalize_name(key) != name:
                    continue
                origin = file.toml.origin("uv", "sources", key)
                chosen = (
                    (source, file, origin)
                    for source in sources
                    if canonicalize_name(source.extra or extra) == extra
                    and canonicalize_name(source.group or group) == group
                    and target.applies(source.marker, self.python, origin, [extra])
                )
                return next(chosen, None)
        return None

    def _follow(
        self,
        requirement: Requirement,
        listed: str,
        source: Source,
        file: PyprojectFile,
        origin: str,
    ) -> Requirements:
        name = requirement.name
        for key, value in (source.model_extra or {}).items():
            if value:
                raise UserError(
                    f"{origin}: `{key}` in the source of {name} is not supported.",
                    "correct the key or remove it.",
                )
        kinds = [source.git, source.url, source.path, source.workspace, source.index]
        revisions = [each for each in (source.rev, source.tag, source.branch) if each]
        if sum(map(bool, kinds)) != 1 or len(revisions) > bool(source.git):
            raise UserError(
                f"{origin}: the source of {name} does not name exactly one place.",
                "give one of `git`, `url`, `path`, `workspace` and `index`. `git` may have one "
                "of `rev`, `tag` and `branch`.",
            )
        if source.index:
            wheels = Requirements(wheels=[entries.limit(requirement, listed)])
            return wheels + self._index(source.index, name, origin)
        if source.git:
            url = entries.git_url(source.git, next(iter(revisions), None), source.subdirectory)
            return entries.remote(requirement, url, origin)
        if source.url:
            return entries.remote(requirement, source.url, origin)
        if source.path:
            folder = file.folder / (local_path(source.path, origin) or source.path)
        elif name in self._members:
            folder = self._members[name]
        else:
            raise UserError(
                f"{origin}: no member of the uv workspace is named {name}.",
                f"add its folder to `members` under [tool.uv.workspace] in {self.root.toml.name}.",
            )
        found = project_at(folder, requirement, origin)
        own = PyprojectFile.of(found.projects[0].folder, origin)
        if not (source.package or (source.package is None and own.uv.package is not False)):
            raise UserError(
                f"{origin}: {name} has `package = false`, so there is nothing to build.",
                "run `uv lock`, and name uv.lock under `requirements` instead of this file.",
            )
        return found

    def _index(self, index_name: str, package: str, origin: str) -> Requirements:
        for file in self._files:
            for index in file.uv.index:
                if index.name == index_name:
                    named = file.toml.origin("uv", value=index.url)
                    return entries.index(index.url, named, [package])
        raise UserError(
            f"{origin}: no index is named {index_name!r}.",
            "add a [[tool.uv.index]] table with that `name` and its `url`.",
        )

    @functools.cached_property
    def _members(self) -> dict[str | None, Path]:
        origin = self.root.toml.origin("uv", "workspace")
        folders = [self.root.folder, *_member_folders(self.root, origin)]
        return {PyprojectFile.of(folder, origin).name: folder for folder in folders}


def _workspace_root(file: PyprojectFile) -> PyprojectFile:
    """As uv does, this looks no further up than the nearest other project."""
    above = (folder for folder in file.folder.parents if files.exists(folder / NAME))
    if file.uv.workspace or not (folder := next(above, None)):
        return file
    root = PyprojectFile.of(folder, file.toml.name)
    return root if _is_member(file.folder, root) else file


def _is_member(folder: Path, root: PyprojectFile) -> bool:
    def matches(patterns: list[str]) -> bool:
        return any(
            ("/" / folder).match(str("/" / files.normalised(root.folder / each)))
            for each in patterns
        )

    listed = root.uv.workspace
    return listed is not None and matches(listed.members) and not matches(listed.exclude)


def _member_folders(root: PyprojectFile, origin: str) -> Iterator[Path]:
    for pattern in root.uv.workspace.members if root.uv.workspace else []:
        folders = [Path()]
        for part in files.inside(root.folder / pattern, origin).parts:
            if set(part) & set("*?["):
                folders = [
                    child
                    for folder in folders
                    for child in sorted(workspace.watched(folder).glob("*/"))
                    if child.match(part)
                ]
            else:
                folders = [folder / part for folder in folders]
        yield from (f for f in folders if _is_member(f, root) and files.exists(f / NAME))
