"""Which Bazel the launcher starts, and with which install base. No Bazel runs."""

import os
import sys

import pytest

from verlforge.cli.launcher import launch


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
