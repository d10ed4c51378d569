"""An image as the files that Bazel built."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from os.path import abspath
from pathlib import Path
from typing import Any

from verlforge.sandbox.store import Store
from verlforge.sandbox.trees import layer_trees


@dataclass(frozen=True)
class BuiltImage:
    """Paths are relative to the working directory: the execution root, or a target's runfiles."""

    name: str
    manifest: str
    config: str
    layers: Sequence[Mapping[str, str]]
    """The paths of each layer's blob and descriptor."""

    @classmethod
    def load(cls, description: str | Path) -> BuiltImage:
        return cls(**json.loads(Path(description).read_text()))

    def absolute(self) -> BuiltImage:
        """For use from another working directory."""
        layers = [{role: abspath(path) for role, path in layer.items()} for layer in self.layers]
        return BuiltImage(self.name, abspath(self.manifest), abspath(self.config), layers)

    def settings(self) -> dict[str, Any]:
        """The OCI `config` object: Env, Cmd, WorkingDir and Labels."""
        return dict(json.loads(Path(self.config).read_text())["config"])

    def env(self) -> dict[str, str]:
        return dict(assignment.split("=", 1) for assignment in self.settings()["Env"])

    def blobs(self) -> Iterator[tuple[str, Path]]:
        """The SHA-256 and file of the configuration, then of each layer."""
        manifest = json.loads(Path(self.manifest).read_text())
        files = [self.config, *(layer["blob"] for layer in self.layers)]
        for descriptor, file in zip([manifest["config"], *manifest["layers"]], files, strict=True):
            yield descriptor["digest"].removeprefix("sha256:"), Path(file)

    def trees(self, store: Store) -> list[Path]:
        return layer_trees(store, self.layers)
