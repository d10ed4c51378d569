"""The shipped upstream targets, which cannot be built here, at least stay whole. Run in order."""

import contextlib
import re

import pytest

from support import made_up_lock
from support.workspace import Workspace
from verlforge.config.definition import load_definition, stack_names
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


@pytest.mark.parametrize(
    ("command", "target"),
    [
        ("build", "//images:rocm_gfx942"),
        ("build", "//third_party/deepep:cuda"),
        ("test", "//ci:verl"),
    ],
)
def test_an_unlocked_target_fails_at_once_with_the_command(workspace, command, target):
    output = workspace.bazel(command, UPSTREAM, target, succeeds=False)
    assert COMMAND in output and "Traceback" not in output
    assert workspace.executed("Fetch") == []


def test_without_the_config_no_wildcard_meets_them(workspace):
    assert query(workspace, "kind(failing, //...) except attr(tags, manual, //...)") == []
    assert "add --config=upstream" in workspace.bazel("build", "//images:rocm", succeeds=False)


def test_every_target_analyses_once_it_is_locked(workspace):
    with contextlib.chdir(workspace.folder):
        images = stack_names()
        for definition in (load_definition(name, SourceSet.UPSTREAM) for name in images):
            if not definition.lock_file.exists():
                made_up_lock.lock_stack(definition)
        made_up_lock.lock_suites(SuiteFiles.of(SourceSet.UPSTREAM))
    targets = [f"//images:{image}{suffix}" for image in images for suffix in ("", ".run", ".push")]
    targets += ["//ci:verl", "//ci:models", "//ci:summary"]
    workspace.bazel("build", "--nobuild", UPSTREAM, "//ci:verl_gpu", *targets)
    assert query(workspace, f"kind(failing, deps(set({' '.join(targets)})))", UPSTREAM) == []
    gpu_files = query(workspace, "tests(//ci:verl_gpu)", UPSTREAM)
    assert "//ci:gpu/tests/workers/rollout/rollout_trtllm/test_adapter" in gpu_files


@pytest.mark.parametrize("image", ["rocm_gfx942", "rocm_gfx950", "rocm", "cuda_sm90", "cuda"])
def test_the_references_packages_come_from_git_and_compile_in_shards(workspace, image):
    labels = {f"//third_party/{name}:{image}" for name in FROM_GIT[image.partition("_")[0]]}
    from_git = f'attr(archive, ":git/", deps(//images:{image}))'
    assert labels <= set(query(workspace, from_git, UPSTREAM))
    unsharded = labels & set(query(workspace, f'attr(shards, "^0$", {from_git})', UPSTREAM))
    assert unsharded <= {f"//third_party/gdrcopy:{image}"}
