"""Writes SLSA v1 provenance. To be reproducible, it holds no time and no local path."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from verlforge.core.errors import report
from verlforge.download.commit import commit_of
from verlforge.oci.supply.components import locked_component
from verlforge.plan.material_specs import HashedMaterials, Materials

_Resource = dict[str, Any]


def statement(name: str, digest: str, kind: str, predicate: Mapping[str, Any]) -> dict[str, Any]:
    """Returns an in-toto statement about an image."""
    return {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [{"name": name, "digest": {"sha256": digest.removeprefix("sha256:")}}],
        "predicateType": kind,
        "predicate": predicate,
    }


def provenance(digest: str, hashed: HashedMaterials, workspace: str) -> bytes:
    materials = hashed.materials
    parameters = {"target": f"//images:{materials.name}", "sources": materials.source_set}
    built = [_resource("built", name, each.sha256) for name, each in hashed.outputs.items()]
    predicate = {
        "buildDefinition": {
            "buildType": "urn:verlforge:image:v1",
            "externalParameters": parameters,
            "internalParameters": materials.properties,
            "resolvedDependencies": [*_commit(workspace), *_inputs(materials)],
        },
        "runDetails": {"builder": {"id": "urn:verlforge:bazel"}, "byproducts": built},
    }
    document = statement(materials.name, digest, "https://slsa.dev/provenance/v1", predicate)
    return (json.dumps(document, indent=1, sort_keys=True) + "\n").encode()


def _commit(workspace: str) -> Iterator[_Resource]:
    if not (commit := commit_of(Path(workspace)) if workspace else None):
        report("warning: git finds no commit in the workspace, so the provenance names none.")
        return
    if commit.modified:
        report("warning: the workspace has uncommitted changes, and the provenance says so.")
    yield {
        "name": "workspace",
        "digest": {"gitCommit": commit.id},
        "annotations": {"kind": "commit", "modified": commit.modified},
        **({"uri": f"git+{commit.url}@{commit.id}"} if commit.url else {}),
    }


def _inputs(materials: Materials) -> Iterator[_Resource]:
    for kind, file in (("stack", materials.stack), ("lock", materials.lock)):
        yield _resource(kind, file.file, file.sha256)
    if base := materials.base:
        yield _resource("base", base.repository, base.digest.removeprefix("sha256:"))
    for package in materials.built:
        if folder := package.properties.get("source"):
            annotations = {"kind": "source", "package": package.name}
            yield {"name": folder, "uri": f"workspace:{quote(folder)}", "annotations": annotations}
        for source in package.sources:
            resource = _resource("source", source.name, source.sha256, package=package.name)
            if commit := source.details.get("commit"):
                resource["digest"]["gitCommit"] = commit
            yield resource | {"uri": locked_component(source, "")["purl"]}
        for patch in package.patches:
            yield _resource("patch", patch.file, patch.sha256, package=package.name)


def _resource(kind: str, name: str, sha256: str, **annotations: str) -> _Resource:
    return {
        "name": name,
        "digest": {"sha256": sha256},
        "annotations": {"kind": kind, **annotations},
    }
