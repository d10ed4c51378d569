"""examples/module on conda-forge's Bazel 9, and on Bazel 7.7.1 for comparison."""

import contextlib
import json
import os
import subprocess

import pytest

from support.modules import as_module
from support.services import registry
from support.workspace import Workspace

IMAGE = "//images:small"
TEXT = "ë 日本"


@contextlib.contextmanager
def module(folder, version):
    space = Workspace(folder, with_fixture=False)
    space.add_shipped()
    as_module(space, space.folder)
    space.env["USE_BAZEL_VERSION"] = version
    space.edit("images/small/stack.yaml", "wheels:", f"env: {{TEXT: {TEXT}}}\nwheels:")
    try:
        assert f"release {version}." in space.bazel("info", "release")
        space.bazel("build", IMAGE, f"{IMAGE}.digest")
        space.digest = (space.folder / "bazel-bin/images/small.digest").read_text()
        yield space
    finally:
        space.remove()


@pytest.fixture(scope="module")
def space(tmp_path_factory):
    with module(tmp_path_factory.mktemp("nine"), "9") as built:
        yield built


def test_it_builds_the_digest_that_bazel_7_builds(space, tmp_path):
    with module(tmp_path, "7") as older:
        older.bazel("test", f"{IMAGE}.audit")
        assert space.digest == older.digest


def test_it_locks(space):
    lock = space.folder / "images/small/lock.json"
    with space.restored():
        document = json.loads(lock.read_text())
        files = [file for file in document["files"] if file["name"] != "humanize"]
        lock.write_text(json.dumps(document | {"files": files}))
        assert "+ wheel humanize" in space.bazel("run", "@forge//tools:verlforge", "lock", "small")


def test_it_runs(space):
    script = "import os, polyleven as p; print(p.distance('ab', 'ac'), os.environ['TEXT'])"
    output = space.bazel("run", f"{IMAGE}.run", "--", "python", "-c", script)
    assert output.endswith(f"1 {TEXT}\n")


def test_it_pushes(space):
    with registry() as host:
        space.bazel("run", f"{IMAGE}.push", "--", f"{host}/small", "--sbom")
        pushed = subprocess.check_output([os.environ["CRANE"], "digest", f"{host}/small"])
    assert pushed.decode() == space.digest


def test_it_audits(space):
    assert "1 test passes" in space.bazel("test", f"{IMAGE}.audit")


def test_the_upstream_set_runs_the_preflight_and_keeps_the_builds(space):
    space.bazel("build", "--repo_env=VERLFORGE_SOURCES=upstream", f"{IMAGE}.digest")
    seen = {spawn["mnemonic"] for spawn in space.spawns()}
    assert {"CheckSource", "AwaitPreflight"} <= seen
    assert space.executed("RecordBuild", "CompileShard", "BuildWheel") == []
