"""Writes the CycloneDX document. To be reproducible, it holds no time and no local path."""

import json
import uuid
from collections.abc import Iterator
from pathlib import Path

from packaging.utils import parse_wheel_filename

from verlforge.core.files import sha256_of
from verlforge.oci.sbom.components import (
    Component,
    component,
    listed_properties,
    locked_component,
    purl,
)
from verlforge.plan.material_specs import BuiltPackage, Materials, SbomSpec


def write_sbom(spec: SbomSpec) -> None:
    digest = spec.digest.read_text().strip()
    image = _container(spec.materials.name, digest)
    image["properties"] = listed_properties(spec.materials.properties)
    components = sorted(_components(spec.materials, spec.outputs), key=lambda each: each["purl"])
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
    spec.output.write_text(json.dumps(document, indent=1, sort_keys=True) + "\n")


def _container(name: str, digest: str, repository: str = "") -> Component:
    url = purl("oci", name.lower(), digest, repository_url=repository)
    return component(name, digest, url, digest.removeprefix("sha256:")) | {"type": "container"}


def _components(materials: Materials, outputs: dict[str, Path]) -> Iterator[Component]:
    yield from (locked_component(file, materials.distribution) for file in materials.files)
    for package in materials.built:
        yield _built(package, outputs[package.name], materials.properties["architectures"])
    if base := materials.base:
        yield _container(base.repository.rpartition("/")[2], base.digest, base.repository)
        for name, version in base.provides.items():
            yield component(name, version, purl("pypi", name, version), origin="the base image")


def _built(package: BuiltPackage, built: Path, architectures: str) -> Component:
    """The component has the hash of the built file, and its pedigree lists sources and patches."""
    name, version = package.name, package.version
    if is_wheel := built.is_dir():
        [built] = built.glob("*.whl")
        version = str(parse_wheel_filename(built.name)[1])
    url = purl("pypi" if is_wheel else "generic", name, version)
    properties = {"architectures": architectures, **package.properties}
    return component(name, version, url, sha256_of(built), **properties) | {
        "pedigree": {
            "ancestors": [locked_component(source, "") for source in package.sources],
            "patches": [
                {"type": "unofficial", "diff": {"url": patch.file, "text": {"content": patch.text}}}
                for patch in package.patches
            ],
        }
    }
