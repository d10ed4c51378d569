"""Writes an OCI image layout."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from verlforge.action import Spec
from verlforge.image.built import BuiltImage
from verlforge.image.manifest import MANIFEST_TYPE, canonical_json, describe


def write_layout(image: BuiltImage, folder: Path, link: Callable[[Path, Path], None]) -> None:
    """`link(existing, new)` puts each blob in place."""
    blobs = folder / "blobs/sha256"
    blobs.mkdir(parents=True)
    manifest = Path(image.manifest).read_bytes()
    descriptor = describe(manifest, MANIFEST_TYPE)
    (blobs / descriptor["digest"].removeprefix("sha256:")).write_bytes(manifest)
    for digest, file in dict(image.blobs()).items():
        link(file.resolve(), blobs / digest)
    descriptor["annotations"] = {"org.opencontainers.image.ref.name": "latest"}
    index = {
        "schemaVersion": 2,
        "mediaType": "application/vnd.oci.image.index.v1+json",
        "manifests": [descriptor],
    }
    (folder / "index.json").write_bytes(canonical_json(index))
    (folder / "oci-layout").write_bytes(canonical_json({"imageLayoutVersion": "1.0.0"}))


def layout_action(spec: Spec) -> None:
    write_layout(BuiltImage(**spec["image"]), Path(spec["output"]), _link_or_copy)


def _link_or_copy(existing: Path, new: Path) -> None:
    try:
        os.link(existing, new)
    except OSError:
        shutil.copyfile(existing, new)
