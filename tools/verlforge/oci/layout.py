"""Writes an OCI image layout."""

import hashlib
import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from verlforge.oci.built import BuiltImage
from verlforge.oci.manifest import MANIFEST_TYPE, canonical_json, describe
from verlforge.plan.image_specs import LayoutSpec

_BLOBS = "blobs/sha256"


def write_layout(image: BuiltImage, folder: Path, link: Callable[[Path, Path], None]) -> None:
    """`link(existing, new)` puts each blob in place."""
    write_index(folder, image.manifest.read_bytes())
    for digest, file in dict(image.blobs()).items():
        link(file.resolve(), folder / _BLOBS / digest)


def write_index(folder: Path, manifest: bytes, blobs: Sequence[bytes] = ()) -> None:
    (folder / _BLOBS).mkdir(parents=True)
    for content in (manifest, *blobs):
        (folder / _BLOBS / hashlib.sha256(content).hexdigest()).write_bytes(content)
    descriptor = describe(manifest, MANIFEST_TYPE)
    descriptor["annotations"] = {"org.opencontainers.image.ref.name": "latest"}
    index = {
        "schemaVersion": 2,
        "mediaType": "application/vnd.oci.image.index.v1+json",
        "manifests": [descriptor],
    }
    (folder / "index.json").write_bytes(canonical_json(index))
    (folder / "oci-layout").write_bytes(canonical_json({"imageLayoutVersion": "1.0.0"}))


def layout_action(spec: LayoutSpec) -> None:
    write_layout(BuiltImage(**vars(spec.image)), spec.output, _link_or_copy)


def _link_or_copy(existing: Path, new: Path) -> None:
    try:
        os.link(existing, new)
    except OSError:
        shutil.copyfile(existing, new)
