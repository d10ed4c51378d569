"""Which Bazel the launcher starts, and with which install base. No Bazel runs."""

import os
import sys
import time
import zipfile

import pytest

from verlforge.cli.launcher import launch
from verlforge.cli.launcher.install_base import install_base


@pytest.mark.parametrize(
    ("version", "tools"),
    [("", "bazel"), ("7.7.1", "bazel"), ("9", "bazel_9"), ("9.x", "bazel_9"), ("9.0.0", "bazel_9")],
)
def test_the_variable_chooses_the_release(tmp_path, monkeypatch, version, tools):
    (base := tmp_path / tools / "share/bazel/install/key").mkdir(parents=True)
    (base / "install_base_key").touch()
    started = []
    monkeypatch.setattr(os, "environ", {"USE_BAZEL_VERSION": version, "HOME": str(tmp_path)})
    monkeypatch.setattr(os, "execve", lambda _, words, __: started.extend(words))
    monkeypatch.setattr(sys, "argv", ["bazel", "info"])
    monkeypatch.setattr(launch, "installed", tmp_path.joinpath)
    launch.launch()
    assert started[:2] == [f"{tmp_path}/{tools}/bin/bazel-real", f"--install_base={base}"]


def test_unpacked_helpers_look_for_libraries_in_the_prefix(tmp_path, monkeypatch):
    monkeypatch.setenv("VERLFORGE_CACHE", str(tmp_path / "cache"))
    (prefix := tmp_path / "prefix").joinpath("bin").mkdir(parents=True)
    helper = b"\x7fELF\0libc.so.6\0/build/_h_env_placehold_placehold/lib\0main\0"
    with zipfile.ZipFile(prefix / "bin/bazel-real", "w") as archive:
        archive.writestr("process-wrapper", helper)
    unpacked = install_base(prefix) / "process-wrapper"
    content = unpacked.read_bytes()
    assert (content.split(b"\0")[2], len(content)) == (b"$ORIGIN/../lib", len(helper))
    assert (unpacked.parents[1] / "lib").readlink() == prefix / "lib"
    assert os.access(unpacked, os.X_OK)
    assert unpacked.stat().st_mtime > time.time() + 10 * 365 * 86400
