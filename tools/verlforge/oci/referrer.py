"""Wraps a document as an OCI artifact that refers to an image."""

from pathlib import Path

from verlforge.oci.layout import write_index
from verlforge.oci.manifest import MANIFEST_TYPE, canonical_json, describe


def write_referrer(folder: Path, document: bytes, media_type: str, subject: bytes) -> str:
    """Writes a layout, and returns the artifact's digest. `subject` is the image's manifest."""
    config = b"{}"
    manifest = canonical_json(
        {
            "schemaVersion": 2,
            "mediaType": MANIFEST_TYPE,
            "artifactType": media_type,
            "config": describe(config, "application/vnd.oci.empty.v1+json"),
            "layers": [describe(document, media_type)],
            "subject": describe(subject, MANIFEST_TYPE),
        }
    )
    write_index(folder, manifest, [config, document])
    return str(describe(manifest, MANIFEST_TYPE)["digest"])
