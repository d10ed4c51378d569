"""How an action finds this machine's settings, and what -v logs."""

import json
import logging
import os
import sys

import pytest

from verlforge.core import process
from verlforge.core.errors import UserError
from verlforge.core.host import settings, write_settings
from verlforge.core.host.settings import SETTINGS_FILE, HostSettings, load_settings


@pytest.fixture
def output_base(tmp_path, monkeypatch, caplog):
    """As in a real one, the execroot folder has the marker file too."""
    (tmp_path / "base/execroot/_main").mkdir(parents=True)
    for folder in ("base", "base/execroot"):
        (tmp_path / folder / "DO_NOT_BUILD_HERE").touch()
    monkeypatch.chdir(tmp_path / "base/execroot/_main")
    caplog.set_level(logging.INFO)
    return tmp_path / "base"


def test_the_nearest_file_is_read_and_logged_without_secrets(output_base, caplog):
    wanted = HostSettings(
        "/near", pypi_indexes=["https://me:hunter2@index/x"], environment={"HF_TOKEN": "hunter2"}
    )
    (output_base / SETTINGS_FILE).write_text(wanted.to_json())
    (output_base.parent / SETTINGS_FILE).write_text(HostSettings("/far").to_json())
    assert load_settings() == wanted
    assert "https://***@index/x" in caplog.text
    assert "hunter2" not in caplog.text


@pytest.mark.parametrize(("text", "state"), [(None, "missing"), ("{", "damaged")])
def test_an_output_base_must_have_its_own_file(output_base, text, state):
    (output_base.parent / SETTINGS_FILE).write_text(HostSettings("/far").to_json())
    if text:
        (output_base / SETTINGS_FILE).write_text(text)
    with pytest.raises(UserError, match=f"is {state}.\nFix: run `tools/bazel shutdown`"):
        load_settings()


def test_with_no_output_base_it_is_a_remote_worker(monkeypatch, caplog):
    monkeypatch.chdir("/")
    monkeypatch.setattr(settings, "worker_cache_dir", lambda shared: shared / "made-up")
    caplog.set_level(logging.INFO)
    assert load_settings() == HostSettings("/var/tmp/made-up")
    assert "remote worker" in caplog.text


def test_the_written_file_is_private_even_if_an_older_one_was_not(output_base, monkeypatch, capsys):
    (file := output_base / SETTINGS_FILE).touch(0o644)
    monkeypatch.setattr(sys, "argv", ["write_settings", str(file)])
    monkeypatch.setattr(write_settings, "discover", lambda _: HostSettings("/cache"))
    umask = os.umask(0o022)
    try:
        write_settings.main()
        first = file.stat()
        capsys.readouterr()
        write_settings.main()
    finally:
        os.umask(umask)
    assert os.path.samestat(first, file.stat()), "Bazel would look for the settings every time"
    assert (load_settings().cache_dir, file.stat().st_mode & 0o777) == ("/cache", 0o600)
    assert json.loads(capsys.readouterr().out)["cache_dir"] == "/cache"


@pytest.mark.parametrize(
    ("words", "shown"),
    [
        (["https://me:hunter2@host/a?token=hunter2"], "'https://***@host/a?***'"),
        (["--setenv", "ANY", "hunter2", "next"], "--setenv ANY '***' next"),
        (["--password", "hunter2", "--token=hunter2"], "--password '***' '--token=***'"),
        (["MY_PAT=hunter2", "--depth=1"], "'MY_PAT=***' --depth=1"),
    ],
)
def test_a_subprocess_is_logged_without_credentials(caplog, words, shown):
    caplog.set_level(logging.INFO)
    process.run(["true", *words])
    assert caplog.messages == [f"Running true {shown}"]
