"""Describes what a scan found as CycloneDX components, in the ways that scanners read."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from packageurl import PackageURL
from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression

from verlforge.oci.supply.components import Component, component, purl
from verlforge.oci.supply.records import Found
from verlforge.oci.supply.scan import Contents

_SYFT_FIELDS = {
    "id": "ID",
    "idLike:0": "ID_LIKE",
    "prettyName": "PRETTY_NAME",
    "versionCodename": "VERSION_CODENAME",
    "versionID": "VERSION_ID",
}


def os_release(contents: Contents) -> dict[str, str]:
    text = contents.at("etc/os-release").text or contents.at("usr/lib/os-release").text
    return {key: value.strip("\"'") for key, value in re.findall(r"(?m)^(\w+)=(.*?)\s*$", text)}


def operating_system(contents: Contents) -> Iterator[Component]:
    """Without this component, Trivy skips every deb and Grype cannot match any."""
    if not (name := (release := os_release(contents)).get("ID")):
        return
    # Only this file has Debian's point release, and any version at all for testing and sid.
    exact = contents.at("etc/debian_version").text.strip() if name == "debian" else ""
    version = exact or release.get("VERSION_ID", "")
    fields = {f"syft:distro:{key}": release.get(own, "") for key, own in _SYFT_FIELDS.items()}
    yield {
        "bom-ref": f"os:{name}",
        "type": "operating-system",
        "name": name,
        "version": version,
        "description": release.get("PRETTY_NAME", name),
        "swid": {"tagId": name, "name": name, "version": release.get("VERSION_ID", version)},
        "properties": _listed(fields),
    }


def found_component(found: Found, release: Mapping[str, str]) -> Component:
    """It stands for a package that no lock lists, such as a base image's or a vendored one."""
    kind, details = found.kind, found.details
    namespace, _, name = found.name.rpartition("/")
    qualifiers = {key: text for key, text in details.items() if key in ("arch", "build", "subdir")}
    if kind == "deb":
        namespace, qualifiers["distro"] = release.get("ID", ""), release.get("VERSION_CODENAME", "")
    url = purl(
        kind, name or found.name, found.version, details.get("group", namespace), **qualifiers
    )
    more = {key: text for key, text in details.items() if key in ("cpe", "group")}
    return component(found.name, found.version, url) | more


def add_facts(described: Component, found: Found, path: str, contents: Contents) -> None:
    """Adds where a package lies and its licences, and for a deb its source package."""
    names = found.licenses
    if found.kind == "deb":
        names = contents.at(f"usr/share/doc/{found.name}/copyright").licenses
        if "evidence" not in described:
            _add_source(described, found.details["source"], found.details["source_version"])
    if names:
        described.setdefault("licenses", _licenses(names))
    evidence = described.setdefault("evidence", {"occurrences": []})
    if (place := {"location": f"/{path}"}) not in evidence["occurrences"]:
        evidence["occurrences"].append(place)


def _add_source(deb: Component, name: str, version: str) -> None:
    """Advisories name source packages. Syft and Grype read the URL, and Trivy the properties."""
    upstream = name if version == deb["version"] else f"{name}@{version}"
    url = PackageURL.from_string(deb["purl"])
    if upstream != deb["name"] and isinstance(url.qualifiers, dict):
        deb["purl"] = url._replace(qualifiers=url.qualifiers | {"upstream": upstream}).to_string()
    epoch, rest = version.split(":", 1) if ":" in version else ("", version)
    own, release = rest.rsplit("-", 1) if "-" in rest else (rest, "")
    fields = {"SrcEpoch": epoch, "SrcName": name, "SrcRelease": release, "SrcVersion": own}
    properties = {f"aquasecurity:trivy:{key}": value for key, value in fields.items()}
    deb["properties"] = [*deb.get("properties", []), *_listed(properties)]


def _licenses(names: Sequence[str]) -> list[dict[str, Any]]:
    """CycloneDX takes either one SPDX expression or a list of names."""
    try:
        if len(names) == 1:
            return [{"expression": canonicalize_license_expression(names[0])}]
    except InvalidLicenseExpression:
        pass
    return [{"license": {"name": name}} for name in names]


def _listed(properties: Mapping[str, str]) -> list[dict[str, str]]:
    return [{"name": name, "value": value} for name, value in properties.items() if value]
