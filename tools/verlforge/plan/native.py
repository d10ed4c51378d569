"""Plans the build root and the build of each package that an image builds from source."""

import posixpath
import re
from collections.abc import Collection
from dataclasses import asdict, replace

from verlforge.archive.python_layout import PythonLayout
from verlforge.config.definition import (
    THIRD_PARTY,
    Definition,
    build_set,
    downloads_set,
    sources_set,
    stack_names,
)
from verlforge.config.locked_base import LockedBase
from verlforge.config.recipe import Build
from verlforge.config.workspace import is_borrowed
from verlforge.core.errors import UserError
from verlforge.core.lockfile import Lock, LockedFile
from verlforge.plan.checkouts import checkout_name
from verlforge.plan.starlark import as_json
from verlforge.plan.targets import BaseImage, BuildRoot, NativeBuild, SharedTargets
from verlforge.plan.variables import built_in_variables, extended


class BuildPlanner:
    def __init__(self, definition: Definition, lock: Lock, targets: SharedTargets) -> None:
        self._definition, self._lock, self._targets = definition, lock, targets
        self.base = base = LockedBase.of(lock)
        self.layout = base.python if base else PythonLayout()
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
            patches=[self._own_file(folder, name) for name in recipe.patches],
            files=[self._own_file(folder, name) for name in recipe.build.files],
            edits=as_json([edit.model_dump() for edit in recipe.edits]),
            source_in_image=recipe.source_in_image or "",
        )
        if folder in checkouts:
            archive = f"{targets.stacks}//:{checkout_name(folder)}"
            build = replace(build, archive=archive, source_folder="", root_folder="")
        if source.git or folder in checkouts:
            # The build gets no .git from which it could tell its version.
            version = {"SETUPTOOLS_SCM_PRETEND_VERSION": source.version}
            build = replace(build, env=version | build.env)
        return build

    def add_native(self, folder: str, build: NativeBuild) -> str:
        """The name leaves out the source and the patches, so that an edit keeps most shards."""
        stack, env = self._definition.stack, self._definition.recipes[folder].build.env
        for_gpus = any("${ARCHITECTURE" in text for text in env.values())
        identity = [build.origin, build.root, stack.vendor, stack.architectures * for_gpus]
        return self._targets.add(f"_build/{folder}", build, identity)

    def add_sdist(self, file: LockedFile) -> str:
        build = self._build(file.name, file.version, Build(), file.filename)
        return self._targets.add(f"_build/{file.name}", build)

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

    def _build(self, name: str, version: str, build: Build, origin: str) -> NativeBuild:
        lock, targets, variables = self._lock, self._targets, {**self.variables, "VERSION": version}
        packages = lock.files(build_set(name), "deb", "conda", "wheel")
        replaced = self.base.replaced_by(packages) if self.base else []
        root = BuildRoot(
            self.base_label, replaced, asdict(self.layout), targets.downloads(packages)
        )
        archives = targets.downloads(lock.files(build_set(name), "sdist", "git"))
        return NativeBuild(
            origin=origin,
            root=targets.add("_root", root),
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


def build_environment(definition: Definition, lock: Lock, folder: str) -> dict[str, str]:
    return BuildPlanner(definition, lock, SharedTargets()).native(folder).env
