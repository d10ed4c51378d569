import os
from pathlib import Path

import pytest

from verlforge.core.errors import UserError
from verlforge.core.host.settings import HostSettings
from verlforge.download.hub import Hub
from verlforge.download.models import find_files

COMMIT = "c" * 40
FILES = {"config.json": b"{}", "model-1.safetensors": b"one", "model-2.safetensors": b"two"}


@pytest.fixture
def hub(server, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    extras = {"README.md": b"", "onnx/model.onnx": b"", "pytorch_model.bin": b""}
    server.publish_on_hub("model", "Org/Name", COMMIT, FILES | extras)
    environment = {"HOME": str(tmp_path), "HF_ENDPOINT": server.url, "HF_HUB_DISABLE_XET": "1"}
    return Hub(HostSettings(str(tmp_path / "ours"), environment=environment))


@pytest.fixture
def pin(hub):
    return hub.pin("model", "Org/Name", "main")


def fill(folder, files=FILES):
    folder.mkdir(parents=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder


def test_a_pin_has_the_commit_and_what_torch_loads(pin, server):
    assert (pin.commit, [file.path for file in pin.files]) == (COMMIT, list(FILES))
    assert not any(path.endswith("safetensors") for path, _ in server.requests)


def test_an_unknown_model_cannot_be_locked(hub):
    with pytest.raises(UserError, match="cannot lock the model Org/Other"):
        hub.pin("model", "Org/Other", "main")


def test_the_ci_cache_comes_first_then_the_users_cache_then_the_hub(pin, hub, tmp_path):
    def places():
        found = find_files(pin, str(tmp_path / "ci"), hub)
        assert {name: path.read_bytes() for name, path in found.items()} == FILES
        return [path.relative_to(tmp_path).parts[0] for path in found.values()]

    assert places() == ["ours"] * 3
    snapshot = tmp_path / f".cache/huggingface/hub/models--Org--Name/snapshots/{COMMIT}"
    fill(snapshot, {"model-1.safetensors": b"one"})
    assert places() == ["ours", ".cache", "ours"]
    fill(tmp_path / "ci/Name")
    assert places() == ["ci"] * 3


def test_a_missing_model_names_every_place_searched(pin, hub, server, tmp_path):
    server.files.clear()
    places = r"CI cache \S+/ci/Name: absent.*Hugging Face cache \S+.*hub http://127"
    with pytest.raises(UserError, match=f"(?s)model Org/Name .*{places}"):
        find_files(pin, str(tmp_path / "ci"), hub)


def dangle(path):
    path.unlink()
    path.symlink_to("gone")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (Path.unlink, "model-2.safetensors is missing"),
        (dangle, "model-2.safetensors is a dangling link to gone"),
        (lambda path: path.write_bytes(b"t"), "has 1 bytes, the lock says 3"),
        (lambda path: path.write_bytes(b"owt"), r"has SHA-256 \w+, the lock says"),
    ],
)
def test_a_faulty_copy_is_an_error_even_though_the_hub_has_the_model(
    pin, hub, tmp_path, damage, message
):
    damage(fill(tmp_path / "ci/Name") / "model-2.safetensors")
    with pytest.raises(UserError, match=f"(?s)model Org/Name .*CI cache .*{message}"):
        find_files(pin, str(tmp_path / "ci"), hub)


def test_a_dangling_link_in_place_of_the_folder_is_an_error(pin, hub, tmp_path):
    (tmp_path / "Name").symlink_to("unmounted")
    with pytest.raises(UserError, match="Name is a dangling link to unmounted"):
        find_files(pin, str(tmp_path), hub)


def test_a_hub_that_sends_other_bytes_is_caught(pin, hub, server):
    server.files[f"/Org/Name/resolve/{COMMIT}/model-1.safetensors"] = b"eno"
    with pytest.raises(UserError, match=r"hub http.*model-1\.safetensors has SHA-256"):
        find_files(pin, "", hub)


def test_a_data_set_keeps_the_card_that_names_its_configurations(hub, server):
    files = {"README.md": b"configs", "main/train.parquet": b"rows", "docs/notes.md": b""}
    server.publish_on_hub("dataset", "Org/Rows", COMMIT, files)
    pin = hub.pin("dataset", "Org/Rows", "main")
    assert [file.path for file in pin.files] == ["README.md", "main/train.parquet"]
