"""Turns a stack and its lock into plain data from which Starlark declares targets."""

import dataclasses
from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase
from typing import Any

from verlforge.config.definition import THIRD_PARTY, Definition
from verlforge.config.workspace import is_borrowed, label_prefix
from verlforge.core.errors import UserError
from verlforge.core.lockfile import IMAGE_SET, KEYS_SET, Lock, LockedFile
from verlforge.plan.grouping import group_into_layers
from verlforge.plan.inventory import audit_settings, materials
from verlforge.plan.native import BuildPlanner, base_labels
from verlforge.plan.targets import label_of, labels_of
from verlforge.plan.variables import expand, extended

_BUILT = ("sdist", "file")
_SYSTEM_ENV = {
    "LANG": "C.UTF-8",
    "DEBIAN_FRONTEND": "noninteractive",
    # Makes conda's OpenSSL follow `update-ca-certificates`, as the rest of the system does.
    "SSL_CERT_FILE": "/etc/ssl/certs/ca-certificates.crt",
}


class Planner:
    def __init__(self, definition: Definition, lock: Lock, checkouts: Collection[str] = ()) -> None:
        self._definition = definition = definition.as_locked(lock)
        self._stack = definition.stack
        self._lock, self._checkouts = lock, checkouts
        self._builds = BuildPlanner(definition, lock, checkouts)
        self._folders = {recipe.source.name: name for name, recipe in definition.recipes.items()}
        self._files = self._image_files()
        local = ", ".join(folder for folder in definition.recipes if folder in checkouts)
        notices = [self._stack.notice, local and f"Built from a local checkout: {local}."]
        self._notice = " ".join(filter(None, notices))

    def plan(self) -> dict[str, Any]:
        sdists = [f for f in self._files if f.kind == "sdist" and f.name not in self._folders]
        base, layers = self._builds.base_plan(self._files), self._layers()
        keys = {key.name: label_of(key) for key in self._lock.files(KEYS_SET)}
        packages = [package["label"] for layer in layers for package in layer["packages"]]
        built = {f.name: self._package(f)["label"] for f in self._files if f.kind in _BUILT}
        return {
            "error": "",
            "notice": self._notice,
            "vendor": self._stack.vendor,
            "native": {folder: self._builds.native(folder) for folder in self._definition.recipes},
            "borrowed": [f for f in self._definition.recipes if is_borrowed(THIRD_PARTY / f)],
            "sdists": {file.name: self._builds.sdist(file) for file in sdists},
            "inputs": {label: label for label in [*packages, *keys.values()]} | base_labels(base),
            "base": base,
            "base_descriptors": self._base_descriptors(),
            "python": dataclasses.asdict(self._builds.layout),
            "debs": labels_of(self._lock.files(IMAGE_SET, "deb")),
            "apt_sources": self._apt_sources(keys),
            "layers": layers,
            "top": self._top(),
            "config": self._config(),
            "audit": audit_settings(self._definition),
            "materials": materials(self._definition, self._lock, built, self._checkouts),
        }

    def _image_files(self) -> list[LockedFile]:
        """A native package stands as an sdist, or as a file if it becomes no wheel."""
        files = self._lock.files(IMAGE_SET, "deb", "conda", "wheel", "sdist")
        files = [f for f in files if not (f.kind == "sdist" and f.name in self._folders)]
        for recipe in self._definition.recipes.values():
            kind = "file" if recipe.build.install else "sdist"
            files.append(LockedFile(kind, recipe.source.name, recipe.source.version, "", 0, ""))
        return files

    def _expand(self, text: str) -> str:
        return expand(text, self._builds.variables, self._definition.stack_file)

    def _base_descriptors(self) -> list[dict[str, Any]]:
        return [
            {
                "digest": f"sha256:{blob.sha256}",
                "size": blob.size,
                "mediaType": blob.details["type"],
            }
            for blob in (self._builds.base.layers if self._builds.base else [])
        ]

    def _apt_sources(self, keys: Mapping[str, str]) -> list[dict[str, Any]]:
        archives = self._stack.apt.archives() if self._stack.apt else []
        return [
            {**dataclasses.asdict(a), "keyring": a.keyring, "key": keys.get(f"{a.name}-key", "")}
            # A base has its distribution's source already.
            for a in (archives[1:] if self._stack.base else archives)
        ]

    def _check_package_patterns(self) -> None:
        own, stack_file = self._definition.own, self._definition.stack_file
        patterns = [("prune", rule.package) for rule in own.prune]
        patterns += [(f"layers.{g}", text) for g, texts in own.layers.items() for text in texts]
        for key, pattern in patterns:
            if not any(fnmatchcase(file.name, pattern) for file in self._files):
                raise UserError(
                    f"{stack_file}: {key}: '{pattern}' matches no package in the image.",
                    "remove it, or spell it as the lock spells the package's name.",
                )

    def _layers(self) -> list[dict[str, Any]]:
        self._check_package_patterns()
        stack, stack_file = self._stack, self._definition.stack_file
        below = len(self._base_descriptors())
        layers = group_into_layers(self._files, self._folders, stack.layers, stack_file, below)
        return [
            {
                "name": name,
                # These lie under dpkg's layer, whose ldconfig must see their libraries.
                "system": members[0].kind in ("deb", "file"),
                "packages": [self._package(file) for file in members],
            }
            for name, members in layers.items()
        ]

    def _package(self, file: LockedFile) -> dict[str, Any]:
        image = self._definition.name
        if file.kind not in _BUILT:
            label = label_of(file)
        elif folder := self._folders.get(file.name):
            prefix = label_prefix(THIRD_PARTY / folder)
            label = f"{prefix}//{THIRD_PARTY}/{folder}:{'main/' * bool(prefix)}{image}"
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
        stack, rules = self._stack, self._definition.own.prune
        patterns = [path for rule in rules for path in rule.paths + rule.other_architectures_in]
        return {
            "stack_file": str(self._definition.stack_file),
            "files": {self._expand(path): text for path, text in stack.files.items()},
            "links": {self._expand(path): self._expand(to) for path, to in stack.links.items()},
            "workdir": self._expand(stack.workdir or "/"),
            "search_path": self._env()["PATH"],
            "prune_patterns": [self._expand(pattern) for pattern in patterns],
        }

    def _env(self) -> dict[str, str]:
        definition, variables = self._definition, self._builds.variables
        env = self._builds.search_paths() | ({} if self._stack.base else _SYSTEM_ENV)
        for folder, recipe in definition.recipes.items():
            env = extended(env, recipe.image_env, variables, definition.recipe_file(folder))
        return extended(env, self._stack.env, variables, definition.stack_file)

    def _config(self) -> Mapping[str, Any]:
        """What the stack does not set is left to the base, or to the manifest's defaults."""
        stack, base = self._stack, self._builds.base
        labels = {
            "org.opencontainers.image.title": self._definition.name,
            "org.opencontainers.image.description": stack.description,
            "org.opencontainers.image.base.name": stack.base.image if stack.base else "",
            "org.opencontainers.image.base.digest": base.config.version if base else "",
            "verlforge.vendor": stack.vendor,
            "verlforge.architectures": ",".join(stack.architectures),
            "verlforge.notice": self._notice,
            **stack.labels,
        }
        config = {
            "Env": [f"{name}={value}" for name, value in self._env().items()],
            "WorkingDir": stack.workdir and self._expand(stack.workdir),
            "Cmd": stack.cmd,
            "Labels": {name: value for name, value in labels.items() if value},
        }
        return {key: value for key, value in config.items() if value is not None}
