"""Writes an image's configuration, manifest and digest from its layers' descriptors alone."""

from __future__ import annotations

import hashlib
import json
import time
from pathlib import Path
from typing import Any

from verlforge.action import Spec
from verlforge.unpack.entry import EPOCH

MANIFEST_TYPE = "application/vnd.oci.image.manifest.v1+json"
_CONFIG_TYPE = "application/vnd.oci.image.config.v1+json"
_LAYER_TYPE = "application/vnd.oci.image.layer.v1.tar+gzip"
_CREATED = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(EPOCH))


def canonical_json(document: Any) -> bytes:
    return json.dumps(document, sort_keys=True, separators=(",", ":")).encode()


def describe(content: bytes, media_type: str) -> dict[str, Any]:
    digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
    return {"mediaType": media_type, "digest": digest, "size": len(content)}


def write_manifest(spec: Spec) -> None:
    layers = [json.loads(Path(path).read_text()) for path in spec["descriptors"]]
    config = canonical_json(
        {
            "architecture": "amd64",
            "os": "linux",
            "created": _CREATED,
            "config": spec["config"],
            "rootfs": {"type": "layers", "diff_ids": [layer["diff_id"] for layer in layers]},
            "history": [
                {"created": _CREATED, "created_by": f"verlforge {layer['name']}"}
                for layer in layers
            ],
        }
    )
    manifest = canonical_json(
        {
            "schemaVersion": 2,
            "mediaType": MANIFEST_TYPE,
            "config": describe(config, _CONFIG_TYPE),
            "layers": [
                {"mediaType": _LAYER_TYPE, "digest": layer["digest"], "size": layer["size"]}
                for layer in layers
            ],
        }
    )
    outputs = spec["outputs"]
    Path(outputs["config"]).write_bytes(config)
    Path(outputs["manifest"]).write_bytes(manifest)
    Path(outputs["digest"]).write_text(describe(manifest, MANIFEST_TYPE)["digest"] + "\n")
