"""The commands of .github, with a real registry and git. A script stands in for GitHub's `gh`."""

import os
import shlex
import shutil
import subprocess

import pytest

from support import packages
from support.faulty_registry import real_registry
from support.server import FileServer
from support.tools import Tool
from support.workspace import Workspace
from verlforge.core.lockfile import read_lock

LOCK = "images/team/lock.json"
GH = """#!/bin/sh
echo "$@" >> "$0.log"
case $2 in list) cat "$0.open" 2>/dev/null || true ;; create) echo 7 > "$0.open" ;; esac
"""


@pytest.fixture(scope="module")
def space(tmp_path_factory):
    space = Workspace(top := tmp_path_factory.mktemp("workflow"), with_fixture=False)
    space.top = top
    shutil.copytree(".github", space.folder / ".github")
    space.declare(["team"], [])
    space.write(
        "images/team/stack.yaml",
        "format: 1\nvendor: cpu\napt: {suites: [trixie]}\nwheels: [tool]\n",
    )
    space.write(".gitignore", "/bazel-*\n")
    (top / "gh").write_text(GH)
    (top / "gh").chmod(0o755)
    space.env["PATH"] = f"{top}:{space.env['PATH']}"
    with FileServer() as space.index:
        space.env["VERLFORGE_PYPI_INDEX"] = f"{space.index.url}/simple"
        release(space, "1.0")
        try:
            space.bazel("run", "//tools:lock", "--", "team")
            shell(space, "git init -q -b main && git init -q --bare ../origin && git add .")
            shell(
                space, "git -c user.name=Test -c user.email=test@example.invalid commit -qm First"
            )
            shell(space, "git remote add origin ../origin")
            yield space
        finally:
            space.remove()


def release(space, version):
    wheel = packages.wheel(space.top, "tool", version)
    space.index.publish(wheel.name, wheel.read_bytes())


def shell(space, command, **env):
    """`tools/bazel` is a function there, which adds the test's own start-up options."""
    bazel = f'() {{ {shlex.join(map(os.fspath, space.command_line()))} "$@"; }}'
    script = f"function tools/bazel{bazel}\n{command}"
    done = subprocess.run(
        ["bash", "-ec", script],
        cwd=space.folder,
        env=space.env | env,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_new_releases_are_proposed_in_one_pull_request_with_the_summary(space):
    def weekly_run():
        shell(space, "source .github/update-locks team summary.md")
        shell(
            space, "rm -rf ../locks && mkdir ../locks && cp -r images summary.md ../locks || true"
        )
        shell(space, "echo more >> ../locks/images/BUILD.bazel && git stash -qu")
        output = shell(space, ".github/propose ../locks summary.md && git switch -q main")
        return output, (space.top / "gh.log").read_text() if (space.top / "gh.log").exists() else ""

    assert weekly_run() == ("No package would move.\n", "")
    for version, call in (("2.0", "pr create --head update-locks"), ("3.0", "pr edit 7")):
        release(space, version)
        assert weekly_run()[1].splitlines()[-1].startswith(call)
        assert f"1.0 -> {version}" in (space.top / "locks/summary.md").read_text()
        assert shell(space, "git diff --name-only main origin/update-locks") == f"{LOCK}\n"
        shell(space, f"git show origin/update-locks:{LOCK} > ../proposed.json")
        [tool] = read_lock(space.top / "proposed.json").files("image", "wheel")
        assert tool.version == version


def test_a_push_is_signed_if_there_is_a_key_and_bazel_logs_no_secret(space, tmp_path):
    with real_registry(tmp_path / "registry") as host, FileServer() as outside:
        cosign = Tool("cosign", "cosign", tmp_path, outside, COSIGN_PASSWORD="correct-horse")
        cosign("generate-key-pair")
        secrets = {
            "COSIGN_KEY": (tmp_path / "cosign.key").read_text(),
            "COSIGN_PASSWORD": "correct-horse",
        }
        push = f"source .github/push team {host}/Team abc latest"
        verify = ["verify", "--key=cosign.pub", "--insecure-ignore-tlog"]
        assert "::warning::team is pushed unsigned" in shell(space, push)
        cosign(*verify, f"{host}/team:abc", succeeds=False)
        shell(space, push, **secrets)
        assert cosign(*verify, f"{host}/team:abc") == cosign(*verify, f"{host}/team:latest")
    logs = "".join(file.read_text("latin-1") for file in space.output_base.glob("*.log*"))
    assert "COSIGN_KEY" in logs
    assert "correct-horse" not in logs and secrets["COSIGN_KEY"].split()[5] not in logs
