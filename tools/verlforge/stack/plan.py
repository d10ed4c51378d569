"""Turns a stack and its lock into plain data from which Starlark declares targets."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Any

from verlforge.errors import UserError
from verlforge.lockfile import IMAGE_SET, Lock, LockedFile
from verlforge.stack.definition import (
    RECIPE_FILE,
    THIRD_PARTY,
    Definition,
    build_set,
    downloads_set,
)
from verlforge.stack.grouping import group_into_layers
from verlforge.stack.recipe import Build, Recipe
from verlforge.stack.variables import built_in_variables, expand, extended
from verlforge.unpack.python_layout import PythonLayout

_LAYOUT = PythonLayout()
_BASE_ENV = {
    "PATH": _LAYOUT.search_path,
    "LANG": "C.UTF-8",
    "DEBIAN_FRONTEND": "noninteractive",
    # Makes conda's OpenSSL follow `update-ca-certificates`, as the rest of the system does.
    "SSL_CERT_FILE": "/etc/ssl/certs/ca-certificates.crt",
}


def fetch_name(file: LockedFile) -> str:
    """The name of the one target that fetches this file for every stack."""
    return f"{file.kind}/{file.name}/{file.sha256[:12]}"


class Planner:
    def __init__(self, definition: Definition, lock: Lock) -> None:
        self._definition = definition
        self._stack = definition.stack
        self._lock = lock
        self._variables = built_in_variables(self._stack.architectures, _LAYOUT)
        self._folders = {recipe.source.name: name for name, recipe in definition.recipes.items()}

    def plan(self) -> dict[str, Any]:
        sdists = [f for f in self._lock.files(IMAGE_SET, "sdist") if f.name not in self._folders]
        return {
            "error": "",
            "notice": self._stack.notice,
            "native": {
                folder: self._native(folder, recipe)
                for folder, recipe in self._definition.recipes.items()
            },
            "sdists": {
                file.name: self._build(file.name, Build(), file.filename) for file in sdists
            },
            "debs": _labels(self._lock.files(IMAGE_SET, "deb")),
            "apt": self._stack.apt.model_dump(),
            "layers": self._layers(),
            "top": self._top(),
            "config": self._config(),
        }

    def _expand(self, text: str) -> str:
        return expand(text, self._variables, self._definition.stack_file)

    def _native(self, folder: str, recipe: Recipe) -> dict[str, Any]:
        recipe_file = THIRD_PARTY / folder / RECIPE_FILE
        for name in [*recipe.patches, *recipe.build.files]:
            if not (THIRD_PARTY / folder / name).is_file():
                raise UserError(
                    f"{recipe_file} names {name}, which is not in its folder.",
                    "add the file, or take it off the list.",
                )
        source_folder = recipe.source.folder or ""
        if not (THIRD_PARTY / folder / source_folder).is_dir():
            raise UserError(
                f"{recipe_file}: there is no folder {source_folder} beside it.",
                "correct `source.folder`.",
            )
        return {
            **self._build(recipe.source.name, recipe.build, str(recipe_file)),
            "source_folder": source_folder.rstrip("/"),
            "patches": recipe.patches,
            "source_in_image": recipe.source_in_image or "",
        }

    def _build(self, name: str, build: Build, origin: str) -> dict[str, Any]:
        return {
            "archive": next(iter(_labels(self._lock.files(build_set(name), "sdist"))), None),
            "root": _labels(self._lock.files(build_set(name), "deb", "conda", "wheel")),
            "files": [*build.files, *_labels(self._lock.files(downloads_set(name)))],
            "origin": origin,
            "env": extended({"PATH": _LAYOUT.search_path}, build.env, self._variables, origin),
            "prepare": build.prepare,
            "shards": build.shards,
            "unsharded": build.unsharded,
            "memory_mb": int(build.memory_gb * 1024),
        }

    def _layers(self) -> list[dict[str, Any]]:
        stack, stack_file = self._stack, self._definition.stack_file
        sources = [recipe.source for recipe in self._definition.recipes.values()]
        # A project in a folder has nothing to download, so the lock does not list it.
        own = [LockedFile("sdist", s.name, s.version, "", 0, "") for s in sources if s.folder]
        files = [*self._lock.files(IMAGE_SET), *own]
        for rule in stack.prune:
            if not any(fnmatchcase(file.name, rule.package) for file in files):
                raise UserError(
                    f"{stack_file}: prune: '{rule.package}' matches no package in the image.",
                    "remove the rule, or spell it as the lock spells the package's name.",
                )
        layers = group_into_layers(files, list(self._folders), stack.layers, stack_file)
        return [
            {
                "name": name,
                "system": members[0].kind == "deb",
                "packages": [self._package(file) for file in members],
            }
            for name, members in layers.items()
        ]

    def _package(self, file: LockedFile) -> dict[str, Any]:
        image = self._definition.name
        if file.kind != "sdist":
            [label] = _labels([file])
        elif folder := self._folders.get(file.name):
            label = f"//{THIRD_PARTY}/{folder}:{image}"
        else:
            label = f":{image}.sdists/{file.name}"
        rules = [rule for rule in self._stack.prune if fnmatchcase(file.name, rule.package)]
        folders = [self._expand(path) for rule in rules for path in rule.other_architectures_in]
        return {
            "label": label,
            "name": f"{file.name} {file.version} ({file.kind})",
            "prune": {
                "paths": [self._expand(path) for rule in rules for path in rule.paths],
                "other_architectures_in": folders,
                # Left out where unused, so that images for different GPUs share the layer.
                "architectures": self._stack.architectures if folders else [],
            },
        }

    def _top(self) -> dict[str, Any]:
        stack = self._stack
        patterns = [
            path for rule in stack.prune for path in rule.paths + rule.other_architectures_in
        ]
        return {
            "stack_file": str(self._definition.stack_file),
            "files": {self._expand(path): text for path, text in stack.files.items()},
            "links": {self._expand(path): self._expand(to) for path, to in stack.links.items()},
            "workdir": self._expand(stack.workdir),
            "search_path": self._env()["PATH"],
            "prune_patterns": [self._expand(pattern) for pattern in patterns],
        }

    def _env(self) -> dict[str, str]:
        env = _BASE_ENV
        for folder, recipe in self._definition.recipes.items():
            origin = THIRD_PARTY / folder / RECIPE_FILE
            env = extended(env, recipe.image_env, self._variables, origin)
        return extended(env, self._stack.env, self._variables, self._definition.stack_file)

    def _config(self) -> Mapping[str, Any]:
        stack = self._stack
        labels = {
            "org.opencontainers.image.title": self._definition.name,
            "org.opencontainers.image.description": stack.description,
            "verlforge.vendor": stack.vendor,
            "verlforge.architectures": ",".join(stack.architectures),
            "verlforge.notice": stack.notice,
            **stack.labels,
        }
        return {
            "Env": [f"{name}={value}" for name, value in self._env().items()],
            "WorkingDir": self._expand(stack.workdir),
            "Cmd": stack.cmd,
            "Labels": {name: value for name, value in labels.items() if value},
        }


def _labels(files: Iterable[LockedFile]) -> list[str]:
    return [f"@verlforge_stacks//:{fetch_name(file)}" for file in files]
