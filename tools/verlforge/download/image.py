"""Pins the files of an image in a registry, so that they can be downloaded like any locked file."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from verlforge.core.errors import UserError
from verlforge.core.lockfile import LockedFile
from verlforge.core.urls import repository_of
from verlforge.download.registry import Registry

_LAYER_TYPE = "application/vnd.oci.image.layer.v1.tar"
_ENDINGS = {"tar": (".tar", ""), "gzip": (".tar.gz", "+gzip"), "zstd": (".tar.zst", "+zstd")}
"""Maps the last word of a layer's media type to the endings of its file name and its OCI type."""


@dataclass(frozen=True)
class PinnedImage:
    digest: str
    config: LockedFile
    layers: list[LockedFile]


def pin_image(image: str, registry: Registry, fix: str) -> PinnedImage:
    repository, digest = repository_of(image), registry.digest(image, fix)
    manifest = json.loads(registry.manifest(f"{repository}@{digest}", fix))

    def blob(descriptor: Mapping[str, Any], ending: str, **details: str) -> LockedFile:
        sha256 = descriptor["digest"].removeprefix("sha256:")
        name, size = f"layer-{sha256[:12]}", descriptor["size"]
        details["url"] = repository
        return LockedFile("blob", name, sha256[:12], sha256 + ending, size, sha256, details)

    try:
        layers = []
        for layer in manifest["layers"]:
            ending, compression = _ENDINGS[layer["mediaType"].replace("+", ".").split(".")[-1]]
            layers.append(blob(layer, ending, type=_LAYER_TYPE + compression))
        return PinnedImage(digest, blob(manifest["config"], ".json", image=image), layers)
    except KeyError as error:
        problem = f"{image} is not an image with ordinary layers of tar, gzip or zstd."
        raise UserError(problem, fix) from error
