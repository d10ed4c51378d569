"""A machine with no network, no tool and no cache builds the same image from a mirror folder.

The folder holds only what the first release exported, because users keep such folders.
"""

import shutil
import subprocess
from pathlib import Path

import pytest

from support.workspace import Workspace
from verlforge.core.files import remove_tree
from verlforge.sandbox.sandbox import BUBBLEWRAP

TARGET = "//images:toy_cpu.digest"
DIGEST = "bazel-bin/images/toy_cpu.digest"
RELEASED = Path("tests/released")


@pytest.fixture
def workspace(tmp_path):
    space = Workspace(tmp_path)
    space.declare(["toy_cpu"], [])
    try:
        yield space
    finally:
        space.remove()
        for folder in ("mirror", "offline"):
            remove_tree(tmp_path / folder)


def build_offline(workspace, home, **variables):
    no_network = [BUBBLEWRAP, "--unshare-net", "--dev-bind", "/", "/"]
    bazel = ["tools/bazel", "--batch", f"--output_user_root={home}/bazel"]
    return subprocess.run(
        [*no_network, *bazel, "build", "--noshow_progress", "--disk_cache=", TARGET],
        cwd=workspace.folder,
        env=workspace.env | {"VERLFORGE_CACHE": f"{home}/cache", "PIP_RETRIES": "0", **variables},
        capture_output=True,
        text=True,
    )


def reduce_to_the_released_files(mirror):
    released = set((RELEASED / "mirror_files.txt").read_text().splitlines())
    for file in list(mirror.rglob("*")):
        if file.is_file() and str(file.relative_to(mirror)) not in released:
            file.unlink()
    shutil.copyfile(RELEASED / "mirror.json", mirror / "mirror.json")


def test_a_released_mirror_is_all_that_a_build_needs(workspace, tmp_path):
    workspace.bazel("build", TARGET)
    online = (workspace.folder / DIGEST).read_text()
    workspace.bazel("run", "//tools:mirror", "--", "../mirror", "toy_cpu")
    reduce_to_the_released_files(tmp_path / "mirror")
    workspace.bazel("shutdown")
    (workspace.folder / DIGEST).unlink()

    home = tmp_path / "offline"
    assert "pip cannot install" in build_offline(workspace, home).stderr
    result = build_offline(workspace, home, VERLFORGE_MIRROR_FOLDER=str(tmp_path / "mirror"))
    assert result.returncode == 0, result.stderr
    assert (workspace.folder / DIGEST).read_text() == online
