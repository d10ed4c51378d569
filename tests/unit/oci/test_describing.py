"""The layout and the bill of materials, from specs as Starlark writes them."""

import hashlib
import json

from support import packages
from verlforge.core.action import from_json
from verlforge.oci.layout import layout_action
from verlforge.oci.manifest import write_manifest
from verlforge.oci.sbom.document import write_sbom
from verlforge.plan.image_specs import LayoutSpec, ManifestSpec
from verlforge.plan.material_specs import SbomSpec


def test_a_layout_holds_the_image_with_its_bases_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    layer = {"name": "a", "digest": "sha256:11", "diff_id": "sha256:22", "size": 1}
    (tmp_path / "descriptor").write_text(json.dumps(layer))
    (tmp_path / "blob").write_text("x")
    (tmp_path / "base").write_text('{"config": {"Cmd": ["serve"], "WorkingDir": "/app"}}')
    spec = {
        "descriptors": ["descriptor"],
        "base_config": "base",
        "config": {"Env": [], "Labels": {}, "Cmd": [], "WorkingDir": None},
        "outputs": {role: role for role in ("config", "manifest", "digest")},
    }
    write_manifest(from_json(ManifestSpec, spec))
    layers = [{"blob": "blob", "descriptor": "descriptor"}]
    image = {"name": "a", "manifest": "manifest", "config": "config", "layers": layers}
    layout_action(from_json(LayoutSpec, {"image": image, "output": "out"}))
    settings = json.loads((tmp_path / "config").read_text())["config"]
    assert (settings["Cmd"], settings["WorkingDir"]) == ([], "/app")
    assert (tmp_path / "out/blobs/sha256/11").read_text() == "x"


def test_the_bill_of_materials_has_locked_built_and_inherited_packages(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "digest").write_text("sha256:00\n")
    (tmp_path / "built").mkdir()
    wheel = packages.wheel(tmp_path / "built", "mine", "2.0+local")
    conda = packages.locked("c", "conda", path="noarch/c.conda", details={"build": "0"})
    built = {
        "name": "mine",
        "version": "2.0",
        "sources": [packages.locked("mine", "sdist").to_json()],
        "patches": [{"file": "a.patch", "text": "diff"}],
        "properties": {},
    }
    materials = {
        "name": "team",
        "properties": {"vendor": "cpu", "architectures": ""},
        "distribution": "debian",
        "files": [conda.to_json()],
        "built": [built],
        "base": {"repository": "r.example/b", "digest": "sha256:11", "provides": {"old": "3"}},
    }
    spec = {"materials": materials, "digest": "digest", "outputs": {"mine": "built"}}
    write_sbom(from_json(SbomSpec, spec | {"output": "sbom"}))
    found = {c["name"]: c for c in json.loads((tmp_path / "sbom").read_text())["components"]}
    versions = {name: component["version"] for name, component in found.items()}
    assert versions == {"b": "sha256:11", "c": "1.0", "mine": "2.0+local", "old": "3"}
    assert found["c"]["purl"].endswith("?build=0&channel=conda-forge&subdir=noarch&type=conda")
    assert found["mine"]["hashes"][0]["content"] == hashlib.sha256(wheel.read_bytes()).hexdigest()
    assert found["mine"]["pedigree"]["patches"][0]["diff"]["text"] == {"content": "diff"}
