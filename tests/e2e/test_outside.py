"""examples/, with verlforge from a release archive and from git, as the manual writes them."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support.workspace import Workspace
from verlforge.core.files import sha256_of

MANUAL = Path("docs/your-own-workspace.md").read_text()


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    return subprocess.check_output(["git", *identity, *arguments], cwd=folder, text=True).strip()


@pytest.fixture(scope="module")
def space(tmp_path_factory):
    top = tmp_path_factory.mktemp("outside")
    space = Workspace(top, with_fixture=False)
    space.add_shipped()
    space.release = space.folder
    for arguments in (["init", "--quiet"], ["add", "."], ["commit", "--quiet", "-m", "A release"]):
        git(space.release, *arguments)
    space.folder = shutil.copytree(space.release / "examples", top / "theirs")
    space.original = (space.folder / "WORKSPACE").read_text()
    try:
        yield space
    finally:
        space.remove()


def load_with(space, rule, **values):
    [lines] = re.findall(rf'(?s)(load\("[^"]*", "{rule}"\).*?\n\)\n)', MANUAL)
    for name, value in values.items():
        lines, count = re.subn(rf'{name} = ".*"', f'{name} = "{value}"', lines)
        assert count == 1
    space.write("WORKSPACE", re.sub(r"(?s)local_repository\(.*?\n\)\n", lines, space.original))


def from_archive(space):
    archive = space.folder.parent / "verlforge.tar.gz"
    git(space.release, "archive", f"--output={archive}", "HEAD")
    load_with(space, "http_archive", url=archive.as_uri(), sha256=sha256_of(archive))


def from_git(space):
    commit = git(space.release, "rev-parse", "HEAD")
    load_with(space, "git_repository", remote=space.release.as_uri(), commit=commit)


@pytest.mark.parametrize("load", [from_archive, from_git])
def test_another_workspace_locks_builds_and_tests(space, load):
    load(space)
    (lock := space.folder / "images/team/lock.json").write_text(without(lock, "polyleven"))
    space.bazel("run", "@verlforge//tools:lock", "--", "team")
    assert "polyleven-0.9.0.tar.gz" in lock.read_text()
    assert "4 tests pass" in space.bazel("test", "@verlforge//images:cpu", "//ci:verl")
    index = (space.folder / "bazel-bin/external/verlforge/images/cpu/index.json").read_text()
    assert Path(os.environ["DIGEST"]).read_text().strip() in index


def without(lock, name):
    """The other pins stay, which spares downloads."""
    document = json.loads(lock.read_text())
    return json.dumps(document | {"files": [f for f in document["files"] if f["name"] != name]})


def test_what_is_verlforges_own_is_not_written_to(space):
    output = space.bazel("run", "@verlforge//tools:lock", "--", "cpu", succeeds=False)
    assert "cpu uses verlforge's own images/cpu/lock.json" in output
    output = space.bazel("run", "@verlforge//third_party/verl:main/team.patch", "x", succeeds=False)
    assert "copy its folder into your third_party/" in output


def test_a_stack_of_theirs_may_have_the_name_of_one_of_ours(space):
    space.write("images/cuda/stack.yaml", "format: 1\nextends: nothing\n")
    space.edit(
        "images/BUILD.bazel", "verl_image(name", 'verl_image(name = "cuda")\nverl_image(name'
    )
    assert "nothing is not a stack" in space.bazel("build", "//images:cuda", succeeds=False)
    assert "image_layout" in space.bazel("query", "--output=label_kind", "@verlforge//images:cuda")


def test_the_rules_are_private(space):
    space.write("other/BUILD.bazel", 'load("@verlforge//tools/rules:image.bzl", "verl_image")')
    assert "not visible" in space.bazel("query", "//other:all", succeeds=False)
