"""`copy`, `run`, the user, the entry point and stamping, through Bazel."""

import json

import pytest

from support.workspace import Workspace

FILE = "images/team/stack.yaml"
STACK = """\
format: 1
extends: toy_cpu
debs: [passwd]
workdir: /home/app
env: {PATH: "/opt/bin:$PATH", NONCE: "%s"}
files: {/etc/team.yaml: start.sh}
copy:
  /bin/start: {source: start.sh, mode: "755"}
  /app: {source: //src, owner: "app:app", exclude: ["*.log"]}
  /opt/bin/: //made:tool
run:
  - useradd -m -u 1234 app && rm -r /usr/share/doc
  - {command: "python -c 'import reward' && tool >made", user: app, workdir: /app}
user: app
entrypoint: [start]
cmd: [id, -un]
expose: [8265]
stamped_labels: {revision: "git-{STABLE_COMMIT}"}
"""
TOOL = """\
genrule(
    name = "tool",
    outs = ["out/tool"],
    cmd = "printf '#!/bin/sh\\\\necho by the tool' >$@",
    visibility = ["//images:__pkg__"],
)
"""
LAYERS = ("PackLayer", "ConfigureDebs", "TopLayer", "CopyLayer", "RunStep")


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    space = Workspace(tmp_path_factory.mktemp("steps"))
    space.declare(["team"], [])
    space.write(FILE, STACK % space.nonce)
    space.write("images/team/start.sh", '#!/bin/sh\necho started; exec "$@"\n')
    space.write("src/reward.py", "x = 1\n")
    space.write("src/debug.log", "")
    space.write("made/BUILD.bazel", TOOL)
    try:
        space.bazel("run", "//tools:lock", "--", "team")
        space.first_output = build(space)
        yield space
    finally:
        space.remove()


@pytest.fixture(autouse=True)
def undo_edits(workspace):
    with workspace.restored():
        yield


def build(workspace, *options, **expected):
    return workspace.bazel("build", "//images:team.digest", *options, **expected)


def run(workspace, *arguments):
    return workspace.bazel("run", "//images:team.run", "--", *arguments)


def ran(workspace):
    return [kind for kind in LAYERS for _ in workspace.executed(kind)]


def labels(workspace, *options):
    def blob(descriptor):
        return json.loads((layout / "blobs" / descriptor["digest"].replace(":", "/")).read_text())

    workspace.bazel("build", "//images:team", *options)
    layout = workspace.folder / "bazel-bin/images/team"
    [manifest] = json.loads((layout / "index.json").read_text())["manifests"]
    return blob(blob(manifest)["config"])["config"]["Labels"]


def test_the_image_runs_its_entry_point_as_its_user(workspace):
    assert run(workspace).endswith("started\napp\n")
    script = "id -u; pwd; cat /app/made; ls /app; test ! -e /usr/share/doc"
    output = run(workspace, "-u", "root", "--entrypoint", "sh", "--", "-c", script)
    assert output.endswith("0\n/home/app\nby the tool\n__pycache__\nmade\nreward.py\n")


def test_the_new_user_owns_its_files(workspace):
    script = "stat -c '%U:%G' ~app /app /app/reward.py /app/made /etc/passwd | xargs; exit 1"
    workspace.edit(FILE, "user: app\n", f"  - {script}\nuser: app\n")
    assert "app:app app:app app:app app:app root:root" in build(workspace, succeeds=False)


def test_an_edit_runs_only_what_follows_it(workspace):
    build(workspace)
    workspace.edit(FILE, "run:", "# This moves the steps.\nrun:")
    build(workspace)
    assert ran(workspace) == []
    workspace.write("src/other.log", "It is excluded.")
    workspace.edit(FILE, ">made", ">made2")
    build(workspace)
    assert ran(workspace) == ["RunStep"]
    workspace.write("src/new.py", "")
    build(workspace)
    assert ran(workspace) == ["CopyLayer", "RunStep", "RunStep"]


def test_stamping_rewrites_only_the_manifest(workspace):
    assert "revision" not in labels(workspace)
    for commit in ("abc", "def"):
        status = f"--workspace_status_command=echo STABLE_COMMIT {commit}"
        assert labels(workspace, "--stamp", status)["revision"] == f"git-{commit}"
        assert {s["mnemonic"] for s in workspace.spawns()} == {"ImageManifest", "ImageLayout"}
    assert f"{FILE}:18: stamped_labels" in build(workspace, "--stamp", succeeds=False)


def test_a_failing_step_is_named_with_its_line(workspace):
    script = "python -c 'import socket; socket.gethostbyname(\"a.invalid\")'"
    workspace.edit(FILE, "user: app\n", f"  - {script}\nuser: app\n")
    output = build(workspace, succeeds=False)
    assert f"{FILE}:14 failed" in output and "gaierror" in output and "has no network" in output


def test_a_user_that_nothing_creates_is_refused(workspace):
    workspace.edit(FILE, "user: app\n", "user: bob\n")
    assert f"{FILE}:14: user: the image has no user bob" in build(workspace, succeeds=False)


def test_the_build_warns_of_a_files_entry_that_names_a_file(workspace):
    assert f"warning: {FILE}:6: files: /etc/team.yaml holds the words" in workspace.first_output
