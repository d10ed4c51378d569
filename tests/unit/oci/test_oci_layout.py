"""The layout, from a spec as Starlark writes it."""

import json

from verlforge.core.action import from_json
from verlforge.oci.layout import layout_action
from verlforge.oci.manifest import write_manifest
from verlforge.plan.image_specs import LayoutSpec, ManifestSpec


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
