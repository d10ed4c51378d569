"""The commands of docs/clusters.md, as they stand there, in a fresh clone and with no network."""

import base64
import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from support.faulty_registry import real_registry
from support.server import FileServer
from support.tools import AS_ORDINARY_USER, only_loopback, program
from support.workspace import Workspace
from verlforge.core.files import remove_tree, sha256_of

PASSWORD = "correct-horse-battery"
LEAK = "raise SystemExit('a package of the user was imported')\n"
SQSH = "//images:cpu.sqsh"


def git(space, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    command = ["git", *identity, *arguments]
    return subprocess.check_output(command, cwd=space.folder, env=space.env, text=True).strip()


@pytest.fixture(scope="module")
def space(tmp_path_factory):
    top = tmp_path_factory.mktemp("clusters")
    space = Workspace(top, with_fixture=False)
    space.add_shipped()
    space.write(".gitignore", "/bazel-*\n")
    space.home = top / "home"
    user_site = space.home / ".local/lib/python3.12/site-packages"
    user_site.mkdir(parents=True)
    for name in ("torch", "ray", "verl"):
        (user_site / f"{name}.py").write_text(LEAK)
    git(space, "init", "--quiet")
    git(space, "add", ".")
    git(space, "commit", "--quiet", "--message=First")
    try:
        space.bazel("build", "//images:cpu.digest", "//images:cpu.push", SQSH)
        space.digest = (space.folder / "bazel-bin/images/cpu.digest").read_text().strip()
        space.output = follow_the_page(space, top)
        yield space
    finally:
        space.remove()
        remove_tree(top)


def follow_the_page(space, top):
    """Only Bazel's own flags and home folder are added, through a function of the same name."""
    for name in ("apptainer", "cosign"):
        program(name, name)
    bazel = """function tools/bazel() {
      if [ "$1" = run ]; then
        HOME=$OWN_HOME "${BAZEL[@]}" run --script_path="$HOME/command" "$2" \
          && "$HOME/command" "${@:4}"
      else HOME=$OWN_HOME "${BAZEL[@]}" "$@"; fi
    }"""
    blocks = re.findall(r"(?s)```sh\n(.*?)```", Path("docs/clusters.md").read_text())
    with real_registry(top / "registry") as host, FileServer() as outside:
        own = {"IMAGE": f"{host}/team/verl:1", "COSIGN_PASSWORD": PASSWORD}
        own |= {"HOME": str(space.home), "OWN_HOME": space.env["HOME"]}
        own |= {"APPTAINER_HOME": str(space.home)}
        closed = " ".join(f"{name}={value}" for name, value in only_loopback(outside).items())
        bazel = bazel.replace('&& "$HOME', f'&& {closed} {shlex.join(AS_ORDINARY_USER)} "$HOME')
        script = "\n".join(['BAZEL=("$@")', bazel, *blocks])
        command = ["bash", "-euc", script, "page", *space.command_line()]
        result = subprocess.run(
            command, cwd=space.folder, env=space.env | own, capture_output=True, text=True
        )
    assert result.returncode == 0, result.stdout[-5000:] + result.stderr[-5000:]
    return result.stdout + result.stderr


def test_the_verified_image_is_the_one_in_the_sif_and_it_trains(space):
    assert f'"docker-manifest-digest":"{space.digest}"' in space.output
    assert space.digest in (space.home / "pulled/index.json").read_text()
    assert f"verlforge.digest: {space.digest}" in space.output
    assert re.search(r"(?m)^ok +grpo ", space.output)
    assert re.search(r"(?m)^step +1 +reward +0\.\d", space.output)


def test_the_attested_provenance_is_that_of_the_target_and_names_the_inputs(space):
    envelope = json.loads((space.home / "provenance.json").read_text())
    statement = json.loads(base64.b64decode(envelope["payload"]))
    space.bazel("build", "//images:cpu.provenance")
    assert statement == json.loads(provenance_file(space).read_text())
    listed = statement["predicate"]["buildDefinition"]["resolvedDependencies"]
    assert listed[0]["digest"] == {"gitCommit": git(space, "rev-parse", "HEAD")}
    assert listed[0]["annotations"]["modified"] is False
    files = [each for each in listed if each["annotations"]["kind"] in ("stack", "lock", "patch")]
    assert {"images/cpu/lock.json", "images/cpu/stack.yaml"} < {each["name"] for each in files}
    assert all(sha256_of(space.folder / e["name"]) == e["digest"]["sha256"] for e in files)
    assert any(each.get("uri", "").startswith("pkg:pypi/verl@") for each in listed)


def provenance_file(space):
    return space.folder / "bazel-bin/images/cpu.provenance.json"


def test_the_provenance_follows_the_commit_and_notices_an_edit(space):
    def commit():
        space.bazel("build", "//images:cpu.provenance")
        predicate = json.loads(provenance_file(space).read_text())["predicate"]
        found = predicate["buildDefinition"]["resolvedDependencies"][0]
        return found["digest"]["gitCommit"], found["annotations"]["modified"]

    first = git(space, "rev-parse", "HEAD")
    try:
        assert commit() == (first, False)
        space.edit("images/cpu/stack.yaml", "on CPU torch", "on the CPU")
        assert commit() == (first, True)
        git(space, "commit", "--quiet", "--all", "--message=Second")
        assert commit() == (git(space, "rev-parse", "HEAD"), False)
    finally:
        git(space, "reset", "--quiet", "--hard", first)


def test_another_workspace_gives_the_same_squashfs(space):
    space.bazel("build", SQSH)
    assert sha256_of(space.folder / "bazel-bin/images/cpu.sqsh") == sha256_of(
        Path(os.environ["SQSH"])
    )


def test_no_log_has_the_password(space):
    logs = [file.read_text("latin-1") for file in space.output_base.glob("*.log")]
    assert logs and not [text for text in (*logs, space.output) if PASSWORD in text]
