"""An image as the files that Bazel built."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from verlforge.core.action import read_spec
from verlforge.plan.image_specs import ImageFiles
from verlforge.sandbox.store import Store
from verlforge.sandbox.trees import LayerFiles, layer_trees


class BuiltImage(ImageFiles):
    @classmethod
    def load(cls, description: str | Path) -> BuiltImage:
        return read_spec(cls, Path(description))

    def absolute(self) -> BuiltImage:
        """Returns a copy whose paths also work from another working directory."""
        layers = [LayerFiles(f.blob.absolute(), f.descriptor.absolute()) for f in self.layers]
        manifest, config = self.manifest.absolute(), self.config.absolute()
        return dataclasses.replace(self, manifest=manifest, config=config, layers=layers)

    def settings(self) -> dict[str, Any]:
        """Returns the OCI `config` object: Env, Cmd, WorkingDir and Labels."""
        return dict(json.loads(self.config.read_text())["config"])

    def env(self) -> dict[str, str]:
        return dict(assignment.split("=", 1) for assignment in self.settings()["Env"])

    def blobs(self) -> Iterator[tuple[str, Path]]:
        """Gives the SHA-256 and file of the configuration, then of each layer."""
        manifest = json.loads(self.manifest.read_text())
        files = [self.config, *(layer.blob for layer in self.layers)]
        for descriptor, file in zip([manifest["config"], *manifest["layers"]], files, strict=True):
            yield descriptor["digest"].removeprefix("sha256:"), file

    def trees(self, store: Store) -> list[Path]:
        return layer_trees(store, self.layers)
