"""The shipped upstream targets need servers that tests cannot reach, so they are only analysed."""

import contextlib
import re

import pytest

from support import made_up_lock
from support.workspace import Workspace
from verlforge.config.definition import load_definition
from verlforge.config.lineage import stack_names
from verlforge.config.source_set import SourceSet
from verlforge.config.suite_files import SuiteFiles

UPSTREAM = "--config=upstream"
COMMAND = "`tools/bazel run --config=upstream //tools:lock -- all`"
FROM_GIT = {
    "rocm": ["aiter", "flash_attention", "transformer_engine", "vllm"],
    "cuda": ["deepep", "gdrcopy"],
}


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    space = Workspace(tmp_path_factory.mktemp("upstream"), with_fixture=False)
    space.add_shipped()
    for lock in space.folder.glob("**/lock.upstream.json"):
        lock.unlink()
    try:
        yield space
    finally:
        space.remove()


def query(workspace, expression, *flags):
    # For deps(), a plain query would download Bazel's coverage tools.
    command = "cquery" if "deps(" in expression else "query"
    return re.findall(r"(?m)^//\S+", workspace.bazel(command, *flags, expression))


def built_folders(workspace, expression):
    """Returns the folder of third_party/ of each native build that a query finds."""
    labels = query(workspace, f"kind(native_build, {expression})", UPSTREAM)
    return {label.removeprefix("//images:_build/").partition("/")[0] for label in labels}


@pytest.fixture(scope="class")
def locked(workspace):
    """The workspace with made-up locks, which are removed after the tests of the class."""
    with workspace.restored():
        with contextlib.chdir(workspace.folder):
            workspace.images = stack_names()
            for name in workspace.images:
                definition = load_definition(name, SourceSet.UPSTREAM)
                if not definition.lock_file.exists():
                    made_up_lock.lock_stack(definition)
            made_up_lock.lock_suites(SuiteFiles.of(SourceSet.UPSTREAM))
        yield workspace


class TestWithoutLocks:
    @pytest.mark.parametrize(
        ("command", "target"),
        [
            ("build", "//images:rocm_gfx942"),
            ("build", "//third_party/deepep:cuda"),
            ("test", "//ci:verl"),
        ],
    )
    def test_an_unlocked_target_fails_at_once_with_the_command(self, workspace, command, target):
        output = workspace.bazel(command, UPSTREAM, target, succeeds=False)
        assert COMMAND in output and "Traceback" not in output
        assert workspace.executed("Fetch") == []

    def test_without_the_config_no_wildcard_meets_them(self, workspace):
        assert query(workspace, "kind(failing, //...) except attr(tags, manual, //...)") == []
        assert "add --config=upstream" in workspace.bazel("build", "//images:rocm", succeeds=False)


class TestWithLocks:
    def test_every_target_analyses(self, locked):
        suffixes = ("", ".run", ".push")
        targets = [f"//images:{image}{suffix}" for image in locked.images for suffix in suffixes]
        targets += ["//ci:verl", "//ci:models", "//ci:summary"]
        locked.bazel("build", "--nobuild", UPSTREAM, "//ci:verl_gpu", *targets)
        assert query(locked, f"kind(failing, deps(set({' '.join(targets)})))", UPSTREAM) == []
        gpu_files = query(locked, "tests(//ci:verl_gpu)", UPSTREAM)
        assert "//ci:gpu/tests/workers/rollout/rollout_trtllm/test_adapter" in gpu_files

    @pytest.mark.parametrize("image", ["rocm_gfx942", "rocm_gfx950", "rocm", "cuda_sm90", "cuda"])
    def test_the_references_packages_come_from_git_and_compile_in_shards(self, locked, image):
        expected = set(FROM_GIT[image.partition("_")[0]])
        from_git = f'attr(archive, ":_download/git/", deps(//images:{image}))'
        assert expected <= built_folders(locked, from_git)
        assert expected & built_folders(locked, f'attr(shards, "^0$", {from_git})') <= {"gdrcopy"}
