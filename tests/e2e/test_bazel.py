"""What Bazel runs again after each kind of change, with the real nvcc and hipcc."""

import contextlib
import io
import os
import re
import shutil
import signal
import time
import zipfile

import pytest

from support.workspace import Workspace

KERNELS = "third_party/toy/src/kernels"
IMAGES = ["toy_cuda", "toy_rocm"]
WHEELS = [f"//third_party/toy:{image}" for image in IMAGES]
NATIVE = ("RecordBuild", "CompileShard", "BuildWheel")


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    space = Workspace(tmp_path_factory.mktemp("bazel"))
    space.declare(IMAGES, ["toy"])
    space.edit(f"{KERNELS}/common.h", "#pragma once", f"#pragma once // {space.nonce}")
    try:
        space.bazel("build", *WHEELS)
        space.second_output = space.bazel("build", *WHEELS)
        space.second_spawns = space.spawns()
        space.wheels = {image: wheel(space, image) for image in IMAGES}
        yield space
    finally:
        space.remove()


@pytest.fixture(autouse=True)
def undo_edits(workspace):
    with workspace.restored():
        yield


def wheel(workspace, image):
    [path] = workspace.folder.glob(f"bazel-bin/third_party/toy/{image}/toy-1.0-*.whl")
    return path.read_bytes()


def member(wheel_bytes, name):
    with zipfile.ZipFile(io.BytesIO(wheel_bytes)) as archive:
        return archive.read(name)


def test_the_libraries_hold_code_for_every_architecture(workspace):
    def found(image, pattern):
        return set(re.findall(pattern, member(workspace.wheels[image], "toy/libtoy.so")))

    assert found("toy_cuda", rb"-arch (sm_\d+)") == {b"sm_90", b"sm_100"}
    assert found("toy_rocm", rb"amdhsa--(gfx\d+)") == {b"gfx942", b"gfx950"}


def test_a_second_build_runs_no_action(workspace):
    assert [spawn["mnemonic"] for spawn in workspace.second_spawns] == []
    # Bazel counts its own workspace status action in every build.
    assert re.search(r"\b[01] total action", workspace.second_output), workspace.second_output


def test_a_copy_of_a_stack_and_an_extension_of_it_share_its_build(workspace):
    shutil.copytree(workspace.folder / "images/toy_cuda", workspace.folder / "images/copy")
    workspace.write("images/more/stack.yaml", "format: 1\nextends: toy_cuda\nwheels: [idna]\n")
    workspace.declare([*IMAGES, "copy", "more"], ["toy"])
    workspace.bazel("run", "//tools:lock", "--", "more")
    workspace.bazel("build", "//third_party/toy:copy", "//third_party/toy:more")
    assert workspace.executed(*NATIVE) == []
    assert wheel(workspace, "copy") == wheel(workspace, "more") == workspace.wheels["toy_cuda"]


def test_a_broken_recipe_fails_only_the_stack_that_uses_it(workspace):
    recipe = "third_party/tiny/package.yaml"
    workspace.edit(recipe, "build: {", "build: {memory_gb: inf, ")
    workspace.declare([*IMAGES, "healthy"], ["toy", "tiny"])
    output = workspace.bazel("build", "//images:healthy", succeeds=False)
    assert re.search(rf"(?s){recipe}.*memory_gb.*Fix: ", output), output
    assert "Traceback" not in output
    workspace.bazel("build", *WHEELS)


@pytest.mark.parametrize("file", ["fill.cu", "first_gpu.h", "second_gpu.h", "host_pass.h"])
def test_an_edit_recompiles_one_shard_of_each_build(workspace, file):
    path = workspace.folder / KERNELS / file
    path.write_text(path.read_text() + f"// {workspace.nonce}\n")
    workspace.bazel("build", *WHEELS)
    assert len(workspace.executed("CompileShard")) == len(WHEELS)
    assert workspace.executed("RecordBuild") == []


def test_an_edit_to_a_python_file_runs_no_build(workspace):
    workspace.bazel("build", *WHEELS)
    workspace.write("third_party/toy/src/toy/__init__.py", text := f"x = '{workspace.nonce}'\n")
    workspace.bazel("build", *WHEELS)
    assert workspace.executed(*NATIVE) == []
    assert member(wheel(workspace, "toy_cuda"), "toy/__init__.py") == text.encode()


def test_a_python_patch_recompiles_nothing(workspace):
    patch = "--- /dev/null\n+++ b/toy/new.py\n@@ -0,0 +1 @@\n+x = 1\n"
    workspace.write("third_party/toy/python.patch", patch)
    workspace.edit("third_party/toy/package.yaml", "build:", "patches: [python.patch]\nbuild:")
    workspace.bazel("build", *WHEELS)
    assert workspace.executed("CompileShard") == []
    assert member(wheel(workspace, "toy_cuda"), "toy/new.py") == b"x = 1\n"


def test_a_patch_with_the_name_of_a_target_is_refused(workspace):
    recipe = "third_party/toy/package.yaml"
    workspace.write("third_party/toy/toy_rocm.patch", "")
    workspace.edit(recipe, "build:", "patches: [toy_rocm.patch]\nbuild:")
    output = workspace.bazel("build", "--keep_going", *WHEELS, succeeds=False)
    assert output.count(f"{recipe} names the file toy_rocm.patch") == len(WHEELS)
    assert "Fix: rename the file" in output and "Traceback" not in output


def test_a_bump_fails_until_it_is_locked_and_then_recompiles_nothing(workspace):
    workspace.edit("images/toy_cuda/stack.yaml", "six==1.16.0", "six==1.17.0")
    output = workspace.bazel("build", "//images:toy_cuda", succeeds=False)
    assert "lock.json is out of date because `wheels` changed." in output
    assert "Traceback" not in output
    assert "`tools/bazel run //tools:lock -- toy_cuda`" in output
    output = workspace.bazel("run", "//tools:lock", "--", "toy_cuda")
    assert re.findall(r"(?m)^  [-+~] .*", output) == ["  ~ wheel six 1.16.0 -> 1.17.0"]
    workspace.bazel("build", *WHEELS)
    assert workspace.executed("RecordBuild", "CompileShard") == []


def test_an_edit_to_messages_comments_or_the_layer_code_recompiles_nothing(workspace):
    code = "tools/verlforge"
    workspace.edit(f"{code}/core/errors.py", "free some ", "please free some ")
    workspace.edit(f"{code}/native/shard.py", " does not compile", " fails to compile")
    workspace.edit(f"{code}/native/shard.py", "\nimport ", "\n# This comment is new.\nimport ")
    workspace.edit(f"{code}/oci/layer/gzip_members.py", "_LEVEL = ", "_LEVEL = 1 + ")
    workspace.bazel("build", WHEELS[0])
    assert workspace.executed(*NATIVE) == []


def test_a_killed_build_repeats_no_finished_shard(workspace):
    def objects():
        times = {}
        for path in workspace.folder.glob("bazel-bin/images/_build/toy/*/shards/*.objects.tar"):
            with contextlib.suppress(FileNotFoundError):
                if (written := path.stat().st_mtime) > began:
                    times[path.name] = written
        return sorted(times, key=times.get)

    # Otherwise a shard that only comes back from the cache could be taken for a compiled one.
    workspace.bazel("build", WHEELS[0])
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
    workspace.bazel("build", "--no//third_party:sharded", *WHEELS)
    assert len(workspace.executed("BuildWheel")) == len(WHEELS)
    assert {image: wheel(workspace, image) for image in IMAGES} == workspace.wheels


def test_the_launcher_passes_arguments_on_intact(workspace):
    output = workspace.bazel("run", "//tools:lock", "--", "two  words * $HOME", succeeds=False)
    assert "there is no images/two  words * $HOME/stack.yaml" in output
