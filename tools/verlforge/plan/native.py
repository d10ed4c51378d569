"""Plans the build root and the build of each package that an image builds from source."""

import posixpath
import re
import shlex
from collections.abc import Collection
from dataclasses import asdict, replace
from pathlib import Path

from verlforge.archive.python_layout import PythonLayout
from verlforge.config.definition import (
    BYTECODE_SET,
    Definition,
    build_set,
    downloads_set,
    sources_set,
)
from verlforge.config.lineage import stack_names
from verlforge.config.locked_base import LockedBase
from verlforge.config.native import THIRD_PARTY
from verlforge.config.recipe import Build
from verlforge.config.source_paths import is_label, path_of
from verlforge.config.workspace import is_borrowed, watched
from verlforge.core.errors import UserError
from verlforge.core.lockfile import Lock, LockedFile
from verlforge.plan.checkouts import checkout_name
from verlforge.plan.plain_project import only_copies_python
from verlforge.plan.starlark import as_json
from verlforge.plan.targets import BaseImage, BuildRoot, NativeBuild, SharedTargets
from verlforge.plan.variables import built_in_variables, extended
from verlforge.plan.workspace_files import Request


class BuildPlanner:
    def __init__(self, definition: Definition, lock: Lock, targets: SharedTargets) -> None:
        self._definition, self._lock, self._targets = definition, lock, targets
        self.base = base = LockedBase.of(lock)
        self.layout = base.python if base else PythonLayout(version=definition.stack.python_version)
        self.variables = built_in_variables(definition.stack.architectures, self.layout)
        self.base_label = None
        if base:
            blobs = targets.downloads(base.layers)
            order = [blobs.index(targets.download(layer)) for layer in base.layers]
            image = BaseImage(targets.download(base.config), blobs, order)
            self.base_label = targets.add("_base", image)

    def search_paths(self) -> dict[str, str]:
        """Gives PATH, and the other search paths that the base image sets."""
        paths = dict(self.base.paths) if self.base else {}
        folders = paths.get("PATH", self.layout.search_path).split(":")
        return {**paths, "PATH": ":".join(dict.fromkeys([f"/{self.layout.scripts}", *folders]))}

    def native(self, folder: str, checkouts: Collection[str] = ()) -> NativeBuild:
        recipe, file = self._definition.recipes[folder], self._definition.recipe_file(folder)
        source = recipe.source
        if not (THIRD_PARTY / folder / (source.folder or "")).is_dir():
            raise UserError(
                f"{file}: there is no folder {source.folder} beside it.",
                "set `source.folder` to the project's path inside the package's folder.",
            )
        targets = self._targets
        repository = targets.verlforge if is_borrowed(THIRD_PARTY / folder) else targets.own
        build = replace(
            self._build(source.name, source.version, recipe.build, str(file)),
            recipe=f"{repository}//{THIRD_PARTY}/{folder}:_recipe",
            source_folder=posixpath.normpath(source.folder) if source.folder else "",
            root_folder=source.root_folder or "",
            patches=[self._patch(folder, name) for name in recipe.patches],
            stack_patches={
                targets.from_workspace(Request("file", str(path_of(name)))): name
                for name in filter(is_label, recipe.patches)
            },
            files=[self._own_file(folder, name) for name in recipe.build.files],
            edits=as_json([edit.model_dump() for edit in recipe.edits]),
            source_in_image=recipe.source_in_image or "",
            pass_through=recipe.build.pass_through,
            optional_patterns=folder in checkouts,
        )
        if folder in checkouts:
            archive = targets.in_stacks(checkout_name(folder))
            build = replace(build, archive=archive, source_folder="", root_folder="")
        if source.git or folder in checkouts:
            build = _told_its_version(build, source.version)
        return build

    def add_native(self, folder: str, build: NativeBuild) -> str:
        """The name leaves out the source and the patches, so that an edit keeps most shards."""
        stack, env = self._definition.stack, self._definition.recipes[folder].build.env
        for_gpus = any(re.search(r"\$\{?ARCHITECTURE", text) for text in env.values())
        identity = [build.origin, build.root, stack.vendor, stack.architectures * for_gpus]
        return self._targets.add(f"_build/{folder}", build, identity)

    def add_sdist(self, file: LockedFile) -> str:
        """The file may also be the git tree of a requirement."""
        build = self._build(file.name, file.version, Build(), file.filename)
        if file.kind == "git":
            build = _told_its_version(build, file.version)
        if folder := file.details.get("subdirectory"):
            build = replace(build, prepare=[f"cd -- {shlex.quote(folder)}"])
        return self._targets.add(f"_build/{file.name}", build)

    def add_project(self, label: str) -> str:
        project, folder, targets = self._definition.projects[label], path_of(label), self._targets
        version = project.version or "0"
        build = self._build(project.name, version, Build(), str(folder / "pyproject.toml"))
        build = replace(build, archive=targets.from_workspace(Request("project", str(folder))))
        if only_copies_python(folder, project.build_requires):
            build = replace(build, pass_through=["**/*.py"], optional_patterns=True)
        identity = [build.origin, build.root]
        return targets.add(f"_build/{project.name}", _told_its_version(build, version), identity)

    def bytecode_root(self) -> str | None:
        """Returns the root that has the image's Python, unless our own is of the same version."""
        return self._root(BYTECODE_SET) if self.layout.version != PythonLayout.version else None

    def _patch(self, folder: str, name: str) -> str:
        if is_label(name):
            file, where = watched(path_of(name)), self._definition.changed_by[folder]
            if not file.is_file():
                raise UserError(
                    f"{where}: patches: there is no file {file}.",
                    "correct the path, which is relative to the stack's folder.",
                )
        else:
            file = THIRD_PARTY / folder / (name := self._own_file(folder, name))
        _check_changes_something(file)
        return name

    def _own_file(self, folder: str, name: str) -> str:
        recipe, name = self._definition.recipe_file(folder), posixpath.normpath(name)
        if not (THIRD_PARTY / folder / name).is_file():
            raise UserError(
                f"{recipe} names {name}, which is not in its folder.",
                "add the file, or take it off the list.",
            )
        if re.sub(r"\.(patch|shell|spec)$", "", name) in [*stack_names(), "_recipe"]:
            raise UserError(
                f"{recipe} names the file {name}, which Bazel would take for the target :{name}.",
                "rename the file, or move it into a subfolder.",
            )
        return name

    def _root(self, set_name: str) -> str:
        packages = self._lock.files(set_name, "deb", "conda", "wheel")
        replaced = self.base.replaced_by(packages) if self.base else []
        labels = self._targets.downloads(packages)
        return self._targets.add(
            "_root", BuildRoot(self.base_label, replaced, asdict(self.layout), labels)
        )

    def _build(self, name: str, version: str, build: Build, origin: str) -> NativeBuild:
        lock, targets, variables = self._lock, self._targets, {**self.variables, "VERSION": version}
        archives = targets.downloads(lock.files(build_set(name), "sdist", "git"))
        return NativeBuild(
            origin=origin,
            root=self._root(build_set(name)),
            archive=next(iter(archives), None),
            sources={targets.download(file): file.name for file in lock.files(sources_set(name))},
            downloads=targets.downloads(lock.files(downloads_set(name))),
            files=[],
            env=extended(self.search_paths(), build.env, variables, origin),
            prepare=build.prepare,
            install=build.install,
            shards=build.shards,
            record_jobs=build.record_jobs,
            unsharded=build.unsharded,
            memory_mb=int(build.memory_gb * 1024),
        )


def _told_its_version(build: NativeBuild, version: str) -> NativeBuild:
    """A build gets no .git from which it could tell its version."""
    return replace(build, env={"SETUPTOOLS_SCM_PRETEND_VERSION": version} | build.env)


def _check_changes_something(patch: Path) -> None:
    """`patch` succeeds on an empty file, and the package would be built unpatched."""
    if not re.search(rb"(?m)^\s*(@@ |\*\*\* |diff --git )", patch.read_bytes()):
        raise UserError(
            f"{patch} is empty, or holds no patch.",
            "save the output of `git diff` there as UTF-8, or take the file off `patches`.",
        )


def build_environment(definition: Definition, lock: Lock, folder: str) -> dict[str, str]:
    return BuildPlanner(definition, lock, SharedTargets()).native(folder).env
