"""Describes locked files as CycloneDX components."""

import json
from collections.abc import Mapping
from typing import Any

from packageurl import PackageURL

from verlforge.core.lockfile import LockedFile

Component = dict[str, Any]


def purl(kind: str, name: str, version: str, namespace: str = "", **qualifiers: str) -> str:
    given = {key: value for key, value in qualifiers.items() if value}
    return PackageURL(kind, namespace or None, name, version, given).to_string()


def component(name: str, version: str, url: str, sha256: str = "", **properties: str) -> Component:
    described: Component = {"type": "library", "name": name, "version": version, "purl": url}
    if sha256:
        described["hashes"] = [{"alg": "SHA-256", "content": sha256}]
    if listed := listed_properties(properties):
        described["properties"] = listed
    return described


def listed_properties(properties: Mapping[str, str]) -> list[dict[str, str]]:
    return [{"name": f"verlforge:{k}", "value": v} for k, v in sorted(properties.items()) if v]


def locked_component(file: LockedFile, distribution: str) -> Component:
    """The component has the hash of the published file, or of our archive of a git tree."""
    name, version, details = file.name, file.version, file.details
    origin = details.get("url", "")
    if file.kind == "deb":
        arch, suite = details.get("Architecture", ""), details.get("suite", "")
        url = purl(
            "deb", name, version, distribution, arch=arch, distro=suite, repository_url=origin
        )
    elif file.kind == "conda":
        form = "conda" if file.path.endswith(".conda") else "tar.bz2"
        place = {"channel": "conda-forge", "subdir": file.path.partition("/")[0]}
        url = purl("conda", name, version, build=details["build"], type=form, **place)
    elif file.kind == "git":
        url = purl("generic", name, version, vcs_url=f"git+{origin}@{details['commit']}")
    elif file.kind == "file":
        url = purl("generic", name, version, download_url=origin)
    else:
        place = {"download_url": origin, "repository_url": details.get("index", "")}
        url = purl("pypi", name, version, file_name=file.filename, **place)
    submodules = json.loads(details.get("submodules", "{}"))
    properties = {f"submodule:{path}": commit for path, commit in submodules.items()}
    return component(
        name, version, url, file.sha256, provides=details.get("provides", ""), **properties
    )
