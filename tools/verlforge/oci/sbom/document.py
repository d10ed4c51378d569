"""Writes the document. It holds no time and no path of the machine, so it is reproducible."""

import json
import uuid
from collections.abc import Iterator
from pathlib import Path

from packaging.utils import parse_wheel_filename

from verlforge.core.action import Spec
from verlforge.core.files import sha256_of
from verlforge.core.lockfile import LockedFile
from verlforge.oci.sbom.components import (
    Component,
    component,
    listed_properties,
    locked_component,
    purl,
)


def write_sbom(spec: Spec) -> None:
    digest = Path(spec["digest"]).read_text().strip()
    image = _container(spec["name"], digest)
    image["properties"] = listed_properties(spec["properties"])
    components = sorted(_components(spec), key=lambda each: each["purl"])
    for each in (image, *components):
        each["bom-ref"] = each["purl"]
    document = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "serialNumber": uuid.uuid5(uuid.NAMESPACE_URL, json.dumps([image, components])).urn,
        "version": 1,
        "metadata": {
            "component": image,
            "tools": {"components": [{"type": "application", "name": "verlforge"}]},
        },
        "components": components,
        "dependencies": [{"ref": image["purl"], "dependsOn": [c["purl"] for c in components]}],
    }
    Path(spec["output"]).write_text(json.dumps(document, indent=1, sort_keys=True) + "\n")


def _container(name: str, digest: str, repository: str = "") -> Component:
    url = purl("oci", name.lower(), digest, repository_url=repository)
    return component(name, digest, url, digest.removeprefix("sha256:")) | {"type": "container"}


def _components(spec: Spec) -> Iterator[Component]:
    for record in spec["files"]:
        yield locked_component(LockedFile.from_json(record), spec["distribution"])
    yield from (_built(package, spec) for package in spec["built"])
    if base := spec["base"]:
        yield _container(base["repository"].rpartition("/")[2], base["digest"], base["repository"])
        for name, version in base["provides"].items():
            yield component(name, version, purl("pypi", name, version), origin="the base image")


def _built(package: Spec, spec: Spec) -> Component:
    """Its hash is that of what we built. Its pedigree says from what."""
    name, version, built = (
        package["name"],
        package["version"],
        Path(spec["outputs"][package["label"]]),
    )
    if is_wheel := built.is_dir():
        [built] = built.glob("*.whl")
        version = str(parse_wheel_filename(built.name)[1])
    url = purl("pypi" if is_wheel else "generic", name, version)
    properties = {"architectures": spec["properties"]["architectures"], **package["properties"]}
    sources = (LockedFile.from_json(record) for record in package["sources"])
    return component(name, version, url, sha256_of(built), **properties) | {
        "pedigree": {
            "ancestors": [locked_component(source, "") for source in sources],
            "patches": [
                {
                    "type": "unofficial",
                    "diff": {"url": patch["file"], "text": {"content": patch["text"]}},
                }
                for patch in package["patches"]
            ],
        }
    }
