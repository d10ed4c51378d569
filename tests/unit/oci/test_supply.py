"""The bill of materials and the provenance of small images."""

import hashlib
import io
import json
import struct
import zipfile
import zlib

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from hypothesis import given
from hypothesis import strategies as st

from support import packages
from support.small_image import MATERIALS, SmallImage
from verlforge.core.action import from_json, read_spec
from verlforge.download.commit import public_url
from verlforge.oci.materials import write_materials
from verlforge.oci.supply import embedded, records
from verlforge.oci.supply.provenance import provenance
from verlforge.oci.supply.sbom import bill_of_materials
from verlforge.plan.material_specs import HashedMaterials, MaterialsSpec

STATUS = b"""Package: libc6
Status: install ok installed
Architecture: amd64
Source: glibc (1:2.41-12)
Version: 2.41-12+b1
Description: a library
 .
 More text.

Package: tar
Status: install ok installed
Architecture: amd64
Version: 1.35

Package: removed
Status: deinstall ok config-files
Version: 1
"""
SYSTEM = {
    "var/lib/dpkg/status": STATUS,
    "etc/os-release": packages.symlink("../usr/lib/os-release"),
    "usr/lib/os-release": b'ID=debian\nVERSION_ID="13"\nVERSION_CODENAME=trixie\n',
    "etc/debian_version": b"13.1\n",
    "usr/share/doc/libc6": packages.symlink("glibc"),
    "usr/share/doc/glibc/copyright": (
        b"Files: *\nLicense: LGPL-2.1+\n\nLicense: BSD-3-clause\n text\n"
    ),
    "usr/share/doc/tar/copyright": b"See /usr/share/common-licenses/GPL-3.\n",
}


def metadata(name, version, more=""):
    text = f"Name: {name}\nVersion: {version}\n{more}"
    return {f"site/{name}-{version}.dist-info/METADATA": text.encode()}


def hashed(folder, outputs=None, **materials):
    spec = {"materials": MATERIALS | materials, "outputs": outputs or {}}
    write_materials(from_json(MaterialsSpec, spec | {"output": str(folder / "hashed")}))
    return read_spec(HashedMaterials, folder / "hashed")


@pytest.fixture
def bill(tmp_path, monkeypatch):
    def components(*layers, **materials):
        image = SmallImage(tmp_path, *layers)
        monkeypatch.chdir(tmp_path)
        text = bill_of_materials(image.built, hashed(tmp_path, **materials)).decode()
        assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(text) is None
        listed = json.loads(text)["components"]
        assert len({each["name"] for each in listed}) == len(listed)
        return {each["name"]: each for each in listed}

    return components


@pytest.fixture
def own_package(tmp_path):
    (tmp_path / "built").mkdir()
    wheel = packages.wheel(tmp_path / "built", "mine", "2.0+local")
    source = packages.locked(
        "mine", "git", details={"url": "https://g.example/m", "commit": "c" * 40}
    )
    built = {"name": "mine", "version": "2.0", "sources": [source.to_json()], "properties": {}}
    built["patches"] = [{"file": "a.patch", "sha256": "3" * 64, "text": "diff"}]
    base = {"repository": "r.example/b", "digest": f"sha256:{'4' * 64}", "provides": {"old": "3"}}
    materials = {"built": [built], "base": base, "outputs": {"mine": str(tmp_path / "built")}}
    return materials, hashlib.sha256(wheel.read_bytes()).hexdigest()


def test_locked_built_and_inherited_packages_are_each_listed_once(bill, own_package):
    conda = packages.locked("c", "conda", path="noarch/c.conda", details={"build": "0"})
    record = {"name": "c", "version": "1.0", "build": "0", "license": "mit OR apache-2.0"}
    files = metadata("Mine", "2.0+local", "License: Our own\n") | metadata("old", "3.0")
    files["opt/conda-meta/c.json"] = json.dumps(record).encode()
    found = bill(files, files=[conda.to_json()], **own_package[0])
    versions = {name: component["version"][:8] for name, component in found.items()}
    assert versions == {"b": "sha256:4", "c": "1.0", "mine": "2.0+loca", "old": "3"}
    assert found["c"]["purl"].endswith("?build=0&channel=conda-forge&subdir=noarch&type=conda")
    assert found["c"]["licenses"] == [{"expression": "MIT OR Apache-2.0"}]
    assert found["mine"]["licenses"] == [{"license": {"name": "Our own"}}]
    assert found["mine"]["hashes"][0]["content"] == own_package[1]
    assert found["mine"]["pedigree"]["patches"][0]["diff"]["text"] == {"content": "diff"}


def test_debs_that_no_lock_lists_have_their_system_source_and_licences(bill):
    found = bill(SYSTEM)
    assert set(found) == {"debian", "libc6", "tar"}
    assert (found["debian"]["type"], found["debian"]["version"]) == ("operating-system", "13.1")
    assert found["tar"]["purl"] == "pkg:deb/debian/tar@1.35?arch=amd64&distro=trixie"
    assert found["libc6"]["purl"].endswith("&upstream=glibc%401:2.41-12")
    assert [each["value"] for each in found["libc6"]["properties"]] == ["1", "glibc", "12", "2.41"]
    names = [
        each["license"]["name"] for name in ("libc6", "tar") for each in found[name]["licenses"]
    ]
    assert names == ["BSD-3-clause", "LGPL-2.1+", "GPL-3"]


def test_well_known_libraries_that_wheels_bundle_are_listed_with_a_cpe(bill):
    found = bill(
        {
            "site/av.libs/libavutil-f3.so.61": b"FFmpeg version to\0FFmpeg version n9.1\0",
            "site/a.libs/libcrypto-1a.so.1.1": b"\0OpenSSL 1.1.1w  11 Sep 2023\0",
            "site/a.libs/libcurl-2b.so.4": b"no version",
            "usr/lib/libcurl.so.4": b"libcurl/8.1",
        }
    )
    assert {name: each["version"] for name, each in found.items()} == {
        "ffmpeg": "9.1",
        "openssl": "1.1.1w",
    }
    assert found["ffmpeg"]["cpe"].startswith("cpe:2.3:a:ffmpeg:ffmpeg:9.1:")


@pytest.mark.parametrize(
    ("whiteout", "left"),
    [
        ("site/.wh.a-1.dist-info", {"a-1x", "new"}),
        ("site/.wh..wh..opq", {"new"}),
        (".wh..wh..opq", {"new"}),
        (".wh.si", {"a", "a-1x", "new"}),
    ],
)
def test_what_an_upper_layer_deletes_is_not_listed(bill, whiteout, left):
    lower = metadata("a", "1") | metadata("a-1x", "1")
    assert set(bill(lower, metadata("new", "1") | {whiteout: b""})) == left


def elf(name, content):
    """A file with one section, besides the empty one and the table of names."""
    names = b"\0" + name + b"\0"
    table = 64 + len(names) + len(content)
    header = b"\x7fELF\2\1\1".ljust(16, b"\0")
    header += struct.pack("<HHI3QI6H", 2, 62, 1, 0, 0, table, 0, 64, 0, 0, 64, 3, 1)
    sections = [(0, 0, 0, 0), (0, 3, 64, len(names)), (1, 1, 64 + len(names), len(content))]
    rows = (
        struct.pack("<II4QII2Q", n, kind, 0, 0, at, size, 0, 0, 1, 0)
        for n, kind, at, size in sections
    )
    return {"content": header + names + content + b"".join(rows), "mode": 0o755}


def jar(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def test_libraries_inside_programs_are_listed(bill):
    modules = b"\npath\tx\ndep\tg.example/a\tv1.0.0\t\n=>\tg.example/fork\tv1.1.0\th1:x\n"
    go = b"\xff Go buildinf:\x08\x02".ljust(32, b"\0") + b"\x08go1.24.1" + modules
    crates = [
        {"name": "serde", "version": "1.0.1"},
        {"name": "cc", "version": "1", "kind": "build"},
    ]
    pom = {
        "META-INF/maven/g/a/pom.properties": "groupId=org.g\r\nartifactId=inner\r\nversion=2\r\n"
    }
    files = {
        "bin/go": elf(b".go.buildinfo", go),
        "lib/rust.so": elf(b".dep-v0", zlib.compress(json.dumps({"packages": crates}).encode())),
        "lib/all.jar": jar({"lib/inner.jar": jar(pom)}),
        "web/package.json": b'{"name": "@team/ui", "version": "3.0.0", "license": "MIT"}',
    }
    assert {each["purl"] for each in bill(files).values()} == {
        "pkg:golang/stdlib@go1.24.1",
        "pkg:golang/g.example/fork@v1.1.0",
        "pkg:cargo/serde@1.0.1",
        "pkg:maven/org.g/inner@2",
        "pkg:npm/%40team/ui@3.0.0",
    }


@pytest.mark.parametrize(
    ("fields", "licenses"),
    [
        ("License-Expression: MIT\nLicense: other\n", ["MIT"]),
        ("License: UNKNOWN\n", []),
        (
            f"License: {'long ' * 40}\nClassifier: License :: OSI Approved :: BSD License\n",
            ["BSD License"],
        ),
        ("\nLicense: in the description\n", []),
    ],
)
def test_a_wheels_licence_is_taken_from_its_best_field(fields, licenses):
    [found] = records.python_packages(f"Name: a\nVersion: 1\n{fields}")
    assert found.licenses == licenses


WORDS = ["Name", "Package", "Version", "Source", "License", '"name"', '"version"', "1", "\u00e9"]


@given(st.lists(st.sampled_from([*WORDS, ": ", "\n", " ", *"(){}[],"])).map("".join))
def test_any_record_gives_whole_packages_or_none(text):
    for read in (
        records.python_packages,
        records.conda_packages,
        records.npm_packages,
        records.debs,
    ):
        assert all(found.name and found.version for found in read(text))


@given(st.integers(0, 330), st.integers(0, 255), st.sampled_from([b".go.buildinfo", b".dep-v0"]))
def test_a_damaged_program_stops_nothing(at, value, section):
    content = bytearray(
        elf(section, bytes(15) + b"\2" + bytes(16) + b"\3go1" + bytes(30))["content"]
    )
    content[at % len(content)] = value
    assert len(list(embedded.in_program(io.BytesIO(content)))) <= 1


def test_the_provenance_lists_each_input_by_hash(tmp_path, own_package, capsys):
    document = json.loads(provenance("sha256:00", hashed(tmp_path, **own_package[0]), ""))
    listed = document["predicate"]["buildDefinition"]["resolvedDependencies"]
    found = [(each["annotations"]["kind"], each["name"], each["digest"]) for each in listed]
    assert found[:3] + found[4:] == [
        ("stack", "images/team/stack.yaml", {"sha256": "1" * 64}),
        ("lock", "images/team/lock.json", {"sha256": "2" * 64}),
        ("base", "r.example/b", {"sha256": "4" * 64}),
        ("patch", "a.patch", {"sha256": "3" * 64}),
    ]
    assert found[3][2]["gitCommit"] == "c" * 40 and "no commit" in capsys.readouterr().err
    assert (
        document["predicate"]["runDetails"]["byproducts"][0]["digest"]["sha256"] == own_package[1]
    )


@pytest.mark.parametrize(
    ("remote", "url"),
    [
        ("https://me:to@ken@g.example/a.git?token=1", "https://g.example/a.git"),
        ("git@g.example:team/a.git", "ssh://g.example/team/a.git"),
        ("ssh://git@g.example:22/a", "ssh://g.example:22/a"),
        ("/home/me/a", ""),
        ("file:///home/me/a", ""),
    ],
)
def test_the_provenance_names_no_password_and_no_folder(remote, url):
    assert public_url(remote) == url
