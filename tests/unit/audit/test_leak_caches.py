"""A cached result must never hide a leak after what the audit looks for has changed."""

import hashlib
import json
import re
import sys

import pytest

from support import packages
from verlforge.audit import image_test, leaks
from verlforge.audit.reader import open_image
from verlforge.audit.report import audit, subject_of
from verlforge.config.audit import AuditSettings
from verlforge.core.host.settings import HostSettings


def write_image(folder, files):
    """Writes one layer, both as `docker save` and as Bazel would describe it."""
    (folder / "layer.tar").write_bytes(layer := packages.tar(files))
    digest = f"sha256:{hashlib.sha256(layer).hexdigest()}"
    layers = [{"blob": "layer.tar", "descriptor": "descriptor"}]
    documents = {
        "config": {"os": "linux", "architecture": "amd64", "rootfs": {"diff_ids": [digest]}},
        "manifest.json": [{"Config": "config", "Layers": ["layer.tar"]}],
        "descriptor": {"name": "a", "diff_id": digest},
        "manifest": {"layers": [{"size": len(layer)}]},
        "image": {"name": "a", "manifest": "manifest", "config": "config", "layers": layers},
    }
    for name, document in documents.items():
        (folder / name).write_text(json.dumps(document))


@pytest.mark.parametrize(
    ("rule", "narrower"), [("_ANY_PRIVATE_FILE", re.compile("none")), ("_LARGEST_PRIVATE_FILE", 1)]
)
def test_a_wider_search_reads_the_layers_again(tmp_path, private_store, rule, narrower):
    def found():
        subject = subject_of(open_image(tmp_path, private_store), AuditSettings())
        return [finding.file for finding in audit(subject, ["leaks"]).findings]

    write_image(tmp_path, {"root/.netrc": b"machine m password made-up"})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(leaks, rule, narrower)
        assert found() == []
    assert found() == ["/root/.netrc"]


def test_the_image_test_takes_host_paths_only_from_its_input(tmp_path, monkeypatch, capsys):
    cache = tmp_path / "cache"
    write_image(tmp_path, {"note": f"{cache}/roots /build/machine".encode()})
    (tmp_path / "settings").write_text("{}")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(image_test, "load_settings", lambda: HostSettings(str(cache)))
    monkeypatch.setattr(sys, "argv", ["test", "image", "settings", "paths"])
    (tmp_path / "paths").write_text("[]")
    assert image_test.main() == 0
    (tmp_path / "paths").write_text('["/build/machine"]')
    assert image_test.main() == 1
    assert "it names /build/machine, a path of the machine" in capsys.readouterr().out
