"""Writes an OCI image layout."""

import hashlib
import os
import shutil
from collections.abc import Sequence
from typing import Any

from verlforge.oci.built import BuiltImage
from verlforge.oci.manifest import MANIFEST_TYPE, canonical_json, describe
from verlforge.plan.image_specs import LayoutSpec

BLOBS, MARKER = "blobs/sha256", "oci-layout"
REF_NAME = "org.opencontainers.image.ref.name"


def layout_marker() -> bytes:
    return canonical_json({"imageLayoutVersion": "1.0.0"})


def index_of(manifest: bytes, tag: str, others: Sequence[Any] = ()) -> bytes:
    descriptor = describe(manifest, MANIFEST_TYPE) | {"annotations": {REF_NAME: tag}}
    kind = "application/vnd.oci.image.index.v1+json"
    return canonical_json(
        {"schemaVersion": 2, "mediaType": kind, "manifests": [*others, descriptor]}
    )


def layout_action(spec: LayoutSpec) -> None:
    image, blobs = BuiltImage(**vars(spec.image)), spec.output / BLOBS
    blobs.mkdir(parents=True)
    manifest = image.manifest.read_bytes()
    (blobs / hashlib.sha256(manifest).hexdigest()).write_bytes(manifest)
    (spec.output / "index.json").write_bytes(index_of(manifest, "latest"))
    (spec.output / MARKER).write_bytes(layout_marker())
    for digest, file in dict(image.blobs()).items():
        try:
            os.link(file.resolve(), blobs / digest)
        except OSError:
            shutil.copyfile(file, blobs / digest)
