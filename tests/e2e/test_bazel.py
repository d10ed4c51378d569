"""What Bazel runs again after each kind of change, with the real nvcc and hipcc."""

import os
import re
import signal
import time
import zipfile

import pytest

from support.workspace import Workspace

KERNELS = "third_party/toy/src/kernels"
IMAGES = ["toy_cuda", "toy_rocm"]
WHEELS = [f"//third_party/toy:{image}" for image in IMAGES]


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    space = Workspace(tmp_path_factory.mktemp("bazel"))
    space.declare(IMAGES, ["toy"])
    space.edit(f"{KERNELS}/common.h", "#pragma once", f"#pragma once // {space.nonce}")
    try:
        space.bazel("build", *WHEELS)
        yield space
    finally:
        space.remove()


def wheel(workspace, image):
    [path] = workspace.folder.glob(f"bazel-bin/third_party/toy/{image}/toy-1.0-*.whl")
    return path


def member(workspace, image, name):
    with zipfile.ZipFile(wheel(workspace, image)) as archive:
        return archive.read(name)


def test_the_libraries_hold_code_for_every_architecture(workspace):
    def found(image, pattern):
        return set(re.findall(pattern, member(workspace, image, "toy/libtoy.so")))

    assert found("toy_cuda", rb"-arch (sm_\d+)") == {b"sm_90", b"sm_100"}
    assert found("toy_rocm", rb"amdhsa--(gfx\d+)") == {b"gfx942", b"gfx950"}


@pytest.mark.parametrize("file", ["fill.cu", "first_gpu.h", "second_gpu.h", "host_pass.h"])
def test_an_edit_recompiles_one_shard_of_each_build(workspace, file):
    path = workspace.folder / KERNELS / file
    path.write_text(path.read_text() + "// edited\n")
    workspace.bazel("build", *WHEELS)
    assert len(workspace.executed("CompileShard")) == len(WHEELS)


def test_a_python_patch_recompiles_nothing(workspace):
    patch = "--- /dev/null\n+++ b/toy/new.py\n@@ -0,0 +1 @@\n+x = 1\n"
    workspace.write("third_party/toy/python.patch", patch)
    workspace.edit("third_party/toy/package.yaml", "build:", "patches: [python.patch]\nbuild:")
    workspace.bazel("build", *WHEELS)
    assert workspace.executed("CompileShard") == []
    assert member(workspace, "toy_cuda", "toy/new.py") == b"x = 1\n"


def test_a_patch_with_the_name_of_a_target_is_refused(workspace):
    recipe = "third_party/toy/package.yaml"
    before = (workspace.folder / recipe).read_text()
    workspace.write("third_party/toy/toy_rocm.patch", "")
    others = re.sub(r"(?m)^patches: .*\n", "", before)
    workspace.write(recipe, f"{others}patches: [toy_rocm.patch]\n")
    try:
        output = workspace.bazel("build", "--keep_going", *WHEELS, succeeds=False)
    finally:
        workspace.write(recipe, before)
    assert output.count(f"{recipe} names the file toy_rocm.patch") == len(WHEELS)
    assert "Fix: rename the file" in output and "Traceback" not in output


def test_a_bump_fails_until_it_is_locked_and_then_recompiles_nothing(workspace):
    workspace.edit("images/toy_cuda/stack.yaml", "six==1.16.0", "six==1.17.0")
    output = workspace.bazel("build", "//images:toy_cuda", succeeds=False)
    assert "lock.json is stale: wheels changed" in output and "Traceback" not in output
    assert "`tools/bazel run //tools:lock -- toy_cuda`" in output
    output = workspace.bazel("run", "//tools:lock", "--", "toy_cuda")
    assert re.findall(r"(?m)^  [-+~] .*", output) == ["  ~ wheel six 1.16.0 -> 1.17.0"]
    workspace.bazel("build", *WHEELS)
    assert workspace.executed("RecordBuild") + workspace.executed("CompileShard") == []


def test_an_edit_to_the_layer_code_recompiles_nothing(workspace):
    workspace.edit("tools/verlforge/layer/gzip_members.py", "_LEVEL = ", "_LEVEL = 1 + ")
    workspace.bazel("build", *WHEELS)
    assert workspace.executed("RecordBuild") + workspace.executed("CompileShard") == []


def test_a_killed_build_repeats_no_finished_shard(workspace):
    def objects():
        shards = workspace.folder / "bazel-bin/third_party/toy/toy_cuda.shards"
        times = {path.name: path.stat().st_mtime for path in shards.glob("*.objects.tar")}
        return sorted((name for name in times if times[name] > began), key=times.get)

    began = time.time()
    workspace.edit(f"{KERNELS}/common.h", "#pragma once", "#pragma once\n#define EDITED")
    build = workspace.start("build", "--jobs=1", WHEELS[0])
    while len(started := objects()) < 2 and build.poll() is None:
        time.sleep(0.05)
    os.kill(workspace.server_pid(), signal.SIGKILL)
    build.communicate()
    assert build.returncode != 0
    workspace.bazel("build", WHEELS[0])
    repeated = workspace.executed("CompileShard")
    assert repeated and started[0] not in repeated


def test_plain_and_sharded_builds_give_the_same_wheels(workspace):
    workspace.bazel("build", *WHEELS)
    sharded = [wheel(workspace, image).read_bytes() for image in IMAGES]
    workspace.bazel("build", "--no//third_party:sharded", *WHEELS)
    assert len(workspace.executed("BuildWheel")) == len(WHEELS)
    assert [wheel(workspace, image).read_bytes() for image in IMAGES] == sharded


def test_the_launcher_passes_arguments_on_intact(workspace):
    output = workspace.bazel("run", "//tools:lock", "--", "two  words * $HOME", succeeds=False)
    assert "there is no images/two  words * $HOME/stack.yaml" in output
