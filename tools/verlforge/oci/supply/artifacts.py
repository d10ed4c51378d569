"""Wraps documents and signatures as the OCI artifacts that other tools look for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from verlforge.oci.manifest import CONFIG_TYPE, MANIFEST_TYPE, canonical_json, describe

KEY_ANNOTATION = "verlforge.key"
"""It holds the SHA-256 of the public key, by which a later push finds its own signatures."""


@dataclass(frozen=True)
class Artifact:
    manifest: bytes
    blobs: list[bytes]


@dataclass(frozen=True)
class Signed:
    """One layer of the artifact in which cosign keeps an image's signatures or attestations."""

    content: bytes
    media_type: str
    annotations: dict[str, str]


def referrer(document: bytes, media_type: str, filename: str, subject: bytes) -> Artifact:
    """`subject` is the image's manifest, and `oras pull` writes the document to `filename`."""
    config, title = b"{}", {"org.opencontainers.image.title": filename}
    manifest = {
        "schemaVersion": 2,
        "mediaType": MANIFEST_TYPE,
        "artifactType": media_type,
        "config": describe(config, "application/vnd.oci.empty.v1+json"),
        "layers": [describe(document, media_type) | {"annotations": title}],
        "subject": describe(subject, MANIFEST_TYPE),
    }
    return Artifact(canonical_json(manifest), [config, document])


def cosign_artifact(signed: Sequence[Signed], existing: Mapping[str, Any]) -> Artifact:
    """Adds to the manifest `existing`. Only what the same key said of the same kind is replaced."""

    def author_and_kind(layer: Mapping[str, Any]) -> tuple[Any, Any]:
        annotations = layer.get("annotations") or {}
        return annotations.get(KEY_ANNOTATION), annotations.get("predicateType")

    new = [describe(s.content, s.media_type) | {"annotations": s.annotations} for s in signed]
    replaced = set(map(author_and_kind, new))
    layers = [e for e in existing.get("layers") or [] if author_and_kind(e) not in replaced] + new
    rootfs = {"type": "layers", "diff_ids": [layer["digest"] for layer in layers]}
    config = canonical_json({"architecture": "", "os": "", "config": {}, "rootfs": rootfs})
    manifest = {
        "schemaVersion": 2,
        "mediaType": MANIFEST_TYPE,
        "config": describe(config, CONFIG_TYPE),
        "layers": layers,
    }
    return Artifact(canonical_json(manifest), [config, *(each.content for each in signed)])
