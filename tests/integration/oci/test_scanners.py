"""The bill of materials of a real image, as syft, Trivy and oras read it."""

import collections
import json
import os
from pathlib import Path

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from packageurl import PackageURL
from packaging.utils import canonicalize_name

from support.faulty_registry import real_registry
from support.server import FileServer
from support.small_image import SmallImage
from support.tools import Tool

SBOM = Path(os.environ["SBOM"]).resolve()


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scanners")
    env = {"SYFT_CHECK_FOR_APP_UPDATE": "false", "TMPDIR": str(folder)}
    with FileServer() as outside:
        yield lambda name, *arguments: Tool("scanners", name, folder, outside, **env)(*arguments)


@pytest.fixture(scope="module")
def as_syft_reads_it(run):
    return json.loads(run("syft", "convert", SBOM, "--output=syft-json"))


def identity(package):
    url = PackageURL.from_string(package["purl"])
    return url.type, canonicalize_name(url.name), package["version"]


def source_of(package):
    upstream = PackageURL.from_string(package["purl"]).qualifiers.get("upstream", "")
    name, _, version = upstream.partition("@")
    return name, version or package["version"]


def test_it_is_valid_and_nearly_every_installed_package_has_a_licence():
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(SBOM.read_text()) is None
    components = json.loads(SBOM.read_text())["components"]
    for kind in ("deb", "conda", "pypi"):
        own = [each for each in components if each.get("purl", "").startswith(f"pkg:{kind}/")]
        assert sum("licenses" in each for each in own) > 0.9 * len(own), kind


def test_it_lists_what_syft_finds_in_the_image(run, as_syft_reads_it):
    layout = Path(os.environ["LAYOUT"]).resolve()
    options = ["--output=syft-json", "--select-catalogers=-file,+conda-meta-cataloger"]
    scan = json.loads(run("syft", "scan", f"oci-dir:{layout}", *options))
    listed = {identity(each): each for each in as_syft_reads_it["artifacts"] if each["purl"]}
    # Syft names a Java archive after its file even if that has no version, and so no advisory.
    found = [each for each in scan["artifacts"] if each["purl"] and each["version"] != "UNKNOWN"]
    # Syft also recognises some programs by their bytes. Those belong to a package or its source.
    named = {(name, version) for _, name, version in listed} | set(map(source_of, listed.values()))
    unlisted = [each for each in found if identity(each) not in listed]
    assert [identity(each) for each in unlisted if "binary" not in each["foundBy"]] == []
    assert [identity(each) for each in unlisted if identity(each)[1:] not in named] == []
    kinds = collections.Counter(each["type"] for each in found)
    assert min(kinds[kind] for kind in ("deb", "python", "go-module", "java-archive")) > 10
    for deb in (each for each in found if each["foundBy"] == "dpkg-db-cataloger"):
        ours, theirs = (PackageURL.from_string(e["purl"]) for e in (listed[identity(deb)], deb))
        assert ours.qualifiers.get("upstream") == theirs.qualifiers.get("upstream")
    assert as_syft_reads_it["distro"]["id"] == scan["distro"]["id"] == "debian"
    assert (
        as_syft_reads_it["distro"]["versionID"].split(".")[0]
        == scan["distro"]["versionID"].split(".")[0]
    )


def test_trivy_takes_every_deb_with_its_source_package(run, as_syft_reads_it):
    options = ["--scanners=license", "--list-all-pkgs", "--offline-scan", "--skip-version-check"]
    report = json.loads(
        run("trivy", "sbom", *options, "--disable-telemetry", "--format=json", SBOM)
    )
    assert report["Metadata"]["OS"]["Family"] == "debian"
    [system] = [each for each in report["Results"] if each["Class"] == "os-pkgs"]
    sources = {package["Name"]: package["SrcName"] for package in system["Packages"]}
    assert set(sources) == {e["name"] for e in as_syft_reads_it["artifacts"] if e["type"] == "deb"}
    assert sources["libc6"] == "glibc"


def test_oras_pulls_the_attached_documents_as_files(run, tmp_path):
    image = SmallImage(tmp_path / "image", {"a": b"text"})
    with real_registry(tmp_path / "registry") as host:
        pushed, *documents = image.push(f"{host}/team", "--sbom", "--provenance").stdout.split()
        listed = json.loads(run("oras", "discover", "--plain-http", "--format=json", pushed))
        assert [each["reference"] for each in listed["manifests"]] == documents
        for document in documents:
            run("oras", "pull", "--plain-http", f"--output={tmp_path}/out", document)
    assert sorted(os.listdir(tmp_path / "out")) == ["team.provenance.json", "team.sbom.json"]
