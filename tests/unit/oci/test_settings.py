"""How a stack's settings and stamped labels reach the image's configuration."""

import json

import pytest

from verlforge.core.errors import UserError
from verlforge.oci.manifest import write_manifest
from verlforge.plan import image_specs as specs

BASE = {"Entrypoint": ["init"], "Cmd": ["serve"], "User": "5", "ExposedPorts": {"80/tcp": {}}}


def configured(folder, stamp=None, **own):
    (folder / "base").write_text(json.dumps({"config": BASE}))
    outputs = specs.ManifestOutputs(*(folder / name for name in ("config", "manifest", "digest")))
    settings = specs.ImageSettings([], {"revision": "unknown"}, **own)
    write_manifest(specs.ManifestSpec([], str(folder / "base"), settings, outputs, stamp))
    return json.loads(outputs.config.read_text())["config"]


def test_ports_add_to_the_bases_and_other_settings_replace_them(tmp_path):
    assert configured(tmp_path).items() >= BASE.items()
    own = {"Entrypoint": [], "Cmd": [], "User": "app", "StopSignal": "SIGINT"}
    found = configured(tmp_path, ExposedPorts={"81/udp": {}}, **own)
    assert found.items() >= own.items() and list(found["ExposedPorts"]) == ["80/tcp", "81/udp"]


def test_a_stamped_label_takes_its_values_as_they_are(tmp_path):
    (status := tmp_path / "status").write_bytes(b"STABLE_A x {STABLE_B} \\1\r\nSTABLE_B \n")

    def stamped(text):
        stamp = specs.Stamp({"revision": specs.StampedLabel(text, "s.yaml:7")}, [status])
        return configured(tmp_path, stamp)["Labels"]["revision"]

    assert stamped("{STABLE_A}-{STABLE_B}-{a}") == "x {STABLE_B} \\1--{a}"
    with pytest.raises(UserError, match=r"s\.yaml:7: stamped_labels: revision needs STABLE_C"):
        stamped("{STABLE_C}")
