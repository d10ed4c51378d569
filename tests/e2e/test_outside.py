"""Other workspaces that use verlforge: from an archive, from git and as a module."""

import json
import os
import re
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

from support.modules import as_module
from support.workspace import Workspace
from verlforge.core.files import sha256_of

MANUAL = Path("docs/your-own-workspace.md").read_text()
NATIVE = ("RecordBuild", "CompileShard", "BuildWheel", "BuildFiles", "PatchSource")
OWN_TEST = """
load("@rules_python//python:defs.bzl", "py_test")
py_test(name = "own", srcs = ["own.py"], deps = ["@pypi//:pyyaml"])
"""


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    return subprocess.check_output(["git", *identity, *arguments], cwd=folder, text=True).strip()


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    top = tmp_path_factory.mktemp("outside")
    space = Workspace(top, with_fixture=False)
    space.add_shipped()
    space.release = space.folder
    for arguments in (["init", "--quiet"], ["add", "."], ["commit", "--quiet", "-m", "A release"]):
        git(space.release, *arguments)
    space.folder = shutil.copytree(space.release / "examples", top / "theirs")
    try:
        from_archive(space)
        yield space
    finally:
        space.remove()


@pytest.fixture
def space(theirs):
    with theirs.restored():
        yield theirs


def load_with(space, rule, **values):
    [lines] = re.findall(rf'(?s)(load\("[^"]*", "{rule}"\).*?\n\)\n)', MANUAL)
    for name, value in values.items():
        lines, count = re.subn(rf'{name} = ".*"', f'{name} = "{value}"', lines)
        assert count == 1
    original = (space.release / "tests/released/examples/WORKSPACE").read_text()
    space.write("WORKSPACE", re.sub(r"(?s)local_repository\(.*?\n\)\n", lines, original))


def from_archive(space):
    archive = space.folder.parent / "verlforge.tar.gz"
    git(space.release, "archive", f"--output={archive}", "HEAD")
    load_with(space, "http_archive", url=archive.as_uri(), sha256=sha256_of(archive))


def test_the_example_works_as_the_release_wrote_it(space):
    shutil.copytree(space.release / "tests/released/examples", space.folder, dirs_exist_ok=True)
    from_archive(space)
    space.write("own/BUILD.bazel", OWN_TEST)
    space.write("own/own.py", "import yaml\nassert yaml.safe_load('1') == 1")
    assert "5 tests pass" in space.bazel("test", "//ci:verl", "//own")


def test_another_workspace_locks_and_builds_from_git(space):
    commit = git(space.release, "rev-parse", "HEAD")
    load_with(space, "git_repository", remote=space.release.as_uri(), commit=commit)
    (lock := space.folder / "images/team/lock.json").write_text(without(lock, "polyleven"))
    space.bazel("run", "@verlforge//tools:lock", "--", "team")
    assert "polyleven-0.9.0.tar.gz" in lock.read_text()
    space.bazel("build", "@verlforge//images:cpu.digest", "//third_party/polyleven:team")
    digest = (space.folder / "bazel-bin/external/verlforge/images/cpu.digest").read_text()
    assert digest == Path(os.environ["DIGEST"]).read_text()


def test_a_module_that_adds_a_wheel_builds_nothing_that_a_workspace_has_built(space, tmp_path):
    def layers(workspace, path):
        [config] = workspace.folder.glob(f"bazel-bin/{path}.parts/config.json")
        described = json.loads(config.read_text())
        names = (step["created_by"].split()[1] for step in described["history"])
        return set(zip(names, described["rootfs"]["diff_ids"], strict=True))

    space.bazel("build", "@verlforge//images:cpu.digest")
    module = Workspace(tmp_path, with_fixture=False)
    as_module(module, space.release)
    try:
        module.write("images/small/stack.yaml", "format: 1\nextends: cpu\nwheels: [humanize]")
        (module.folder / "images/small/lock.json").unlink()
        module.bazel("run", "@forge//tools:lock", "--", "small")
        module.bazel("build", "//images:small.digest")
        assert module.executed(*NATIVE) == [] and len(module.executed("Fetch")) <= 1
        [(name, _)] = layers(module, "images/small") - layers(space, "external/*/images/cpu")
        assert name.startswith("wheels-")
    finally:
        module.remove()


def without(lock, name):
    """The other pins stay, which spares downloads."""
    document = json.loads(lock.read_text())
    return json.dumps(document | {"files": [f for f in document["files"] if f["name"] != name]})


def test_what_is_verlforges_own_is_not_written_to(space):
    output = space.bazel("run", "@verlforge//tools:lock", "--", "cpu", succeeds=False)
    assert "cpu uses verlforge's own images/cpu/lock.json" in output
    output = space.bazel("run", "@verlforge//third_party/verl:cpu.patch", "x", succeeds=False)
    assert "extend the image in a stack of yours" in output


def test_their_stack_patches_one_of_our_packages_with_no_copy_of_it(space):
    edit = ["x", "sh", "-c", "echo 'PATCHED = 7' >> src/qwen_vl_utils/__init__.py"]
    space.bazel("run", "@verlforge//third_party/qwen_vl_utils:main/team.patch", "--", *edit)
    assert (space.folder / "images/team/patches/x.patch").is_file()
    space.bazel("build", "@verlforge//third_party/qwen_vl_utils:main/team")
    [wheel] = space.folder.glob("bazel-bin/external/*/third_party/qwen_vl_utils/main/team/*.whl")
    with zipfile.ZipFile(wheel) as built:
        assert built.read("qwen_vl_utils/__init__.py").endswith(b"PATCHED = 7\n")


def test_the_example_runs_grpo_with_its_own_reward_package(space):
    assert "1 test passes" in space.bazel("test", "//ci:verl_slow")


def test_a_stack_of_theirs_may_have_the_name_of_one_of_ours(space):
    space.write("images/cuda/stack.yaml", "format: 1\nextends: nothing\n")
    space.edit(
        "images/BUILD.bazel", "verl_image(name", 'verl_image(name = "cuda")\nverl_image(name'
    )
    assert "nothing is not a stack" in space.bazel("build", "//images:cuda", succeeds=False)
    assert "image_layout" in space.bazel("query", "--output=label_kind", "@verlforge//images:cuda")


def test_a_workspace_with_no_image_of_its_own_builds_ours(space):
    (space.folder / "images/BUILD.bazel").unlink()
    space.bazel("build", "--nobuild", "@verlforge//images:cpu", "//third_party/polyleven:team")


def test_the_rules_are_private(space):
    space.write("other/BUILD.bazel", 'load("@verlforge//tools/rules:image.bzl", "verl_image")')
    assert "not visible" in space.bazel("query", "//other:all", succeeds=False)
