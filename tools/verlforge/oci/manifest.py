"""Writes an image's configuration, manifest and digest from its layers' descriptors alone."""

import dataclasses
import hashlib
import json
import time
from pathlib import Path
from typing import Any

from verlforge.archive.entry import EPOCH
from verlforge.oci.stamp import stamped_labels
from verlforge.plan.image_specs import ImageSettings, ManifestSpec

MANIFEST_TYPE = "application/vnd.oci.image.manifest.v1+json"
CONFIG_TYPE = "application/vnd.oci.image.config.v1+json"
_LAYER_TYPE = "application/vnd.oci.image.layer.v1.tar+gzip"
# These labels are never inherited: on a base image that verlforge built, they describe only it.
_OWN_LABELS = ("verlforge.architectures", "verlforge.notice")
_CREATED = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(EPOCH))


def canonical_json(document: Any) -> bytes:
    return json.dumps(document, sort_keys=True, separators=(",", ":")).encode()


def describe(content: bytes, media_type: str) -> dict[str, Any]:
    digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
    return {"mediaType": media_type, "digest": digest, "size": len(content)}


def _settings(inherited: dict[str, Any], own: ImageSettings) -> dict[str, Any]:
    """As in a Dockerfile, a setting that the stack leaves out comes from the base image."""
    assignments = [*(inherited.get("Env") or []), *own.Env]
    added = {"ExposedPorts": own.ExposedPorts, "Volumes": own.Volumes}
    return {
        "WorkingDir": "/",
        "Cmd": [] if inherited.get("Entrypoint") else ["/bin/bash"],
        **{key: value for key, value in inherited.items() if value},
        **{key: value for key, value in vars(own).items() if value is not None},
        **{key: (inherited.get(key) or {}) | more for key, more in added.items() if more},
        "Env": list({text.partition("=")[0]: text for text in assignments}.values()),
        "Labels": {
            **{k: v for k, v in (inherited.get("Labels") or {}).items() if k not in _OWN_LABELS},
            **own.Labels,
        },
    }


def write_manifest(spec: ManifestSpec) -> None:
    layers = [json.loads(path.read_text()) for path in spec.descriptors]
    base = json.loads(Path(spec.base_config).read_bytes()) if spec.base_config else {}
    inherited_ids = base.get("rootfs", {}).get("diff_ids", [])
    own = layers[len(inherited_ids) :]
    history = base.get("history") or [{"created_by": "the base"} for _ in inherited_ids]
    stamped = stamped_labels(spec.stamp) if spec.stamp else {}
    settings = dataclasses.replace(spec.config, Labels=spec.config.Labels | stamped)
    config = canonical_json(
        {
            "architecture": "amd64",
            "os": "linux",
            "created": _CREATED,
            "config": _settings(base.get("config") or {}, settings),
            "rootfs": {
                "type": "layers",
                "diff_ids": inherited_ids + [layer["diff_id"] for layer in own],
            },
            "history": history
            + [{"created": _CREATED, "created_by": f"verlforge {layer['name']}"} for layer in own],
        }
    )
    manifest = canonical_json(
        {
            "schemaVersion": 2,
            "mediaType": MANIFEST_TYPE,
            "config": describe(config, CONFIG_TYPE),
            "layers": [
                {
                    "mediaType": layer.get("mediaType", _LAYER_TYPE),
                    "digest": layer["digest"],
                    "size": layer["size"],
                }
                for layer in layers
            ],
        }
    )
    spec.outputs.config.write_bytes(config)
    spec.outputs.manifest.write_bytes(manifest)
    spec.outputs.digest.write_text(describe(manifest, MANIFEST_TYPE)["digest"] + "\n")
