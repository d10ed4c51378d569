"""The part of a plan that says how each package is built from source."""

import dataclasses
import json
from collections.abc import Collection, Iterable
from typing import Any

from verlforge.archive.python_layout import PythonLayout
from verlforge.config.definition import (
    THIRD_PARTY,
    Definition,
    build_set,
    downloads_set,
    sources_set,
)
from verlforge.config.locked_base import LockedBase
from verlforge.config.recipe import Build
from verlforge.core.errors import UserError
from verlforge.core.lockfile import Lock, LockedFile
from verlforge.plan.targets import REPOSITORY, checkout_name, label_of, labels_of
from verlforge.plan.variables import built_in_variables, extended


class BuildPlanner:
    """Each plan holds the attributes of the rule `source_package`."""

    def __init__(self, definition: Definition, lock: Lock, checkouts: Collection[str]) -> None:
        self._definition, self._lock, self._checkouts = definition, lock, checkouts
        self.base = LockedBase.of(lock)
        self.layout = self.base.python if self.base else PythonLayout()
        self.variables = built_in_variables(definition.stack.architectures, self.layout)

    def search_paths(self) -> dict[str, str]:
        """PATH, and whichever others the base sets."""
        paths = dict(self.base.paths) if self.base else {}
        folders = [
            f"/{self.layout.scripts}",
            *paths.get("PATH", self.layout.search_path).split(":"),
        ]
        return {**paths, "PATH": ":".join(dict.fromkeys(folders))}

    def base_plan(self, files: Iterable[LockedFile]) -> dict[str, Any] | None:
        """The base as it lies under these packages."""
        if not (base := self.base):
            return None
        return {
            "config": label_of(base.config),
            "blobs": labels_of(base.layers),
            "replaced": base.replaced_by(files),
        }

    def native(self, folder: str) -> dict[str, Any]:
        recipe, file = self._definition.recipes[folder], self._definition.recipe_file(folder)
        source = recipe.source
        for name in [*recipe.patches, *recipe.build.files]:
            if not (THIRD_PARTY / folder / name).is_file():
                raise UserError(
                    f"{file} names {name}, which is not in its folder.",
                    "add the file, or take it off the list.",
                )
        if not (THIRD_PARTY / folder / (source.folder or "")).is_dir():
            raise UserError(
                f"{file}: there is no folder {source.folder} beside it.", "correct `source.folder`."
            )
        plan = {
            **self._plan(source.name, source.version, recipe.build, str(file)),
            "source_folder": (source.folder or "").rstrip("/"),
            "root_folder": source.root_folder or "",
            "patches": recipe.patches,
            "edits": json.dumps([edit.model_dump() for edit in recipe.edits]),
            "source_in_image": recipe.source_in_image or "",
        }
        if folder in self._checkouts:
            archive = f"{REPOSITORY}:{checkout_name(folder)}"
            plan |= {"archive": archive, "source_folder": "", "root_folder": ""}
        if source.git or folder in self._checkouts:
            # There is no .git from which a build could tell its version.
            plan["env"] = {"SETUPTOOLS_SCM_PRETEND_VERSION": source.version, **plan["env"]}
        return plan

    def sdist(self, file: LockedFile) -> dict[str, Any]:
        return self._plan(file.name, file.version, Build(), file.filename)

    def _plan(self, name: str, version: str, build: Build, origin: str) -> dict[str, Any]:
        lock, variables = self._lock, {**self.variables, "VERSION": version}
        root = lock.files(build_set(name), "deb", "conda", "wheel")
        extra = lock.files(sources_set(name))
        base = self.base_plan(root)
        return {
            "archive": next(iter(labels_of(lock.files(build_set(name), "sdist", "git"))), None),
            "sources": {label_of(file): file.name for file in extra},
            "root": labels_of(root),
            "base": json.dumps(base),
            "base_files": base_labels(base),
            "python": dataclasses.asdict(self.layout),
            "files": [*build.files, *labels_of(lock.files(downloads_set(name)))],
            "origin": origin,
            "env": extended(self.search_paths(), build.env, variables, origin),
            "prepare": build.prepare,
            "install": build.install,
            "shards": build.shards,
            "record_jobs": build.record_jobs,
            "unsharded": build.unsharded,
            "memory_mb": int(build.memory_gb * 1024),
        }


def base_labels(base: dict[str, Any] | None) -> dict[str, str]:
    """Each label as both key and value, which lets a rule find a target by its label's text."""
    return {label: label for label in [base["config"], *base["blobs"]]} if base else {}
