"""Writes the bill of materials in CycloneDX. To be reproducible, it has no time or local path."""

import json
import uuid
from collections.abc import Iterator

from packageurl import PackageURL
from packaging.utils import canonicalize_name, canonicalize_version, parse_wheel_filename

from verlforge.core.host.settings import load_settings
from verlforge.oci.built import BuiltImage
from verlforge.oci.manifest import MANIFEST_TYPE, describe
from verlforge.oci.supply.components import (
    Component,
    component,
    listed_properties,
    locked_component,
    purl,
)
from verlforge.oci.supply.installed import add_facts, found_component, operating_system, os_release
from verlforge.oci.supply.scan import Contents
from verlforge.plan.material_specs import BuildOutput, BuiltPackage, HashedMaterials


def bill_of_materials(built: BuiltImage, hashed: HashedMaterials) -> bytes:
    digest = describe(built.manifest.read_bytes(), MANIFEST_TYPE)["digest"]
    image = _container(hashed.materials.name, digest)
    image["properties"] = listed_properties(hashed.materials.properties)
    contents = Contents(built, load_settings())
    packages = sorted(_packages(hashed, contents), key=lambda each: each["purl"])
    for each in (image, *packages):
        each["bom-ref"] = each["purl"]
    systems = list(operating_system(contents))
    components = [*packages, *systems]
    debs = [each for each in packages if each["purl"].startswith("pkg:deb/")]
    parts = [(image, components), *((system, debs) for system in systems)]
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
        "dependencies": [
            {"ref": whole["bom-ref"], "dependsOn": [each["bom-ref"] for each in held]}
            for whole, held in parts
        ],
    }
    return (json.dumps(document, indent=1, sort_keys=True) + "\n").encode()


def _packages(hashed: HashedMaterials, contents: Contents) -> list[Component]:
    """Joins what the lock and the recipes say with what the image's own files say."""
    packages = {_identity(each): each for each in _planned(hashed)}
    release = os_release(contents)
    for path, facts in sorted(contents.files.items()):
        for found in facts.packages:
            described = found_component(found, release)
            add_facts(packages.setdefault(_identity(described), described), found, path, contents)
    return list(packages.values())


def _identity(package: Component) -> tuple[str, ...]:
    url, version = PackageURL.from_string(package["purl"]), package["version"]
    if url.type == "pypi":
        return url.type, canonicalize_name(url.name), canonicalize_version(version)
    if url.type in ("conda", "deb"):
        return url.type, url.name, version
    return (package["purl"],)


def _container(name: str, digest: str, repository: str = "") -> Component:
    url = purl("oci", name.lower(), digest, repository_url=repository)
    return component(name, digest, url, digest.removeprefix("sha256:")) | {"type": "container"}


def _planned(hashed: HashedMaterials) -> Iterator[Component]:
    materials = hashed.materials
    yield from (locked_component(file, materials.distribution) for file in materials.files)
    for package in materials.built:
        yield _built(package, hashed.outputs[package.name], materials.properties["architectures"])
    if base := materials.base:
        yield _container(base.repository.rpartition("/")[2], base.digest, base.repository)
        for name, version in base.provides.items():
            yield component(name, version, purl("pypi", name, version), origin="the base image")


def _built(package: BuiltPackage, built: BuildOutput, architectures: str) -> Component:
    """The component has the hash of the built file, and its pedigree lists sources and patches."""
    version = str(parse_wheel_filename(built.wheel)[1]) if built.wheel else package.version
    url = purl("pypi" if built.wheel else "generic", package.name, version)
    properties = {"architectures": architectures, **package.properties}
    return component(package.name, version, url, built.sha256, **properties) | {
        "pedigree": {
            "ancestors": [locked_component(source, "") for source in package.sources],
            "patches": [
                {"type": "unofficial", "diff": {"url": patch.file, "text": {"content": patch.text}}}
                for patch in package.patches
            ],
        }
    }
