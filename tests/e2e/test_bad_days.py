"""Faults and odd input in the middle of daily work. After each, the digest must be right."""

import contextlib
import json
import os
import random
import signal
import subprocess
import tarfile
import time
from pathlib import Path

import pytest

from support import packages, services
from support.server import FileServer
from support.workspace import Workspace
from verlforge.core.files import remove_tree
from verlforge.sandbox.sandbox import BUBBLEWRAP

IMAGE, STACK, LOCK = "//images:days", "images/days/stack.yaml", "images/days/lock.json"
WHEEL = "/files/big-1.0-py3-none-any.whl"
PASSWORD = "correct-horse"
# What would run, or break a file, if it were taken for shell, Starlark or a format string.
ODD = '$(touch ran) `touch ran` "); fail("ran") # \\ \\x \'\'\' """ {0} %s $$ \u00e9\n.'
KEYS = {"description": ODD, "notice": ODD, "env": {"ODD": ODD}, "files": {f"/{ODD}": ODD}}


@pytest.fixture(scope="module")
def space(tmp_path_factory):
    top = tmp_path_factory.mktemp("days")
    space = Workspace(top)
    space.declare(["days"], [])
    stack = {"format": 1, "vendor": "cpu", "apt": {"suites": ["trixie"]}, "wheels": ["big"], **KEYS}
    space.write(STACK, json.dumps(stack))
    with FileServer() as space.index:
        wheel = packages.wheel(top, "big", files={"big/data": random.Random(0).randbytes(30 << 20)})
        space.index.publish(wheel.name, wheel.read_bytes())
        url = space.index.url.replace("//", f"//me:{PASSWORD}@")
        space.env["VERLFORGE_PYPI_INDEX"] = f"{url}/simple"
        # Caches of its own, which can be emptied. The tools are shared.
        space.cache = top / "cache"
        space.cache.mkdir()
        for name in ("tools", "repodata"):
            (shared := Path(space.env["VERLFORGE_CACHE"], name)).mkdir(exist_ok=True)
            (space.cache / name).symlink_to(shared)
        space.env["VERLFORGE_CACHE"] = str(space.cache)
        space.write("user.bazelrc", f"build --disk_cache={top}/actions")
        try:
            space.log = space.bazel("run", "//tools:lock", "--", "days")
            space.twins_digest = build_beside_a_twin(space, tmp_path_factory.mktemp("twin"))
            space.digest = digest(space)
            yield space
        finally:
            space.remove()
            remove_tree(top)


@pytest.fixture(autouse=True)
def undo_edits(space):
    with space.restored(), space.index.restored():
        yield


def build_beside_a_twin(space, folder):
    """The first build, while the same one fills the same empty caches from another Bazel."""
    twin = Workspace(folder)
    twin.folder, twin.env = space.folder, space.env
    try:
        other = twin.start("build", "--experimental_convenience_symlinks=ignore", f"{IMAGE}.digest")
        space.log += space.bazel("build", IMAGE, f"{IMAGE}.sbom")
        output, _ = other.communicate()
        assert other.returncode == 0, output
        return digest(twin)
    finally:
        twin.bazel("clean", "--expunge", "--experimental_convenience_symlinks=ignore")


def digest(space, image="days"):
    [file] = space.output_base.glob(f"execroot/*/bazel-out/*/bin/images/{image}.digest")
    return file.read_text().strip()


def forget_the_wheel(space):
    """Makes the next build download the wheel and pack its layer again, and nothing else."""
    # Bazel may have left other outputs in the disk cache alone, which is about to be deleted.
    space.bazel("build", "--remote_download_all", IMAGE)
    remove_tree(space.folder.parent / "actions")
    outputs = space.folder / "bazel-bin/images"
    [layer] = outputs.glob("_layer/wheels-*")
    remove_tree(layer)
    remove_tree(outputs / "_download/wheel")


def script(space, target):
    """A `bazel run` that can be started many times, and without Bazel."""
    path = space.folder.parent / target.rpartition(":")[2]
    space.bazel("run", f"--script_path={path}", target)
    return str(path)


@contextlib.contextmanager
def killed_afterwards(space, *command, **options):
    with subprocess.Popen(command, env=space.env, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            os.killpg(process.pid, signal.SIGKILL)
    assert process.returncode == -signal.SIGKILL


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None, "it ended before it could be killed"
        time.sleep(0.01)


def test_two_builds_at_once_agree(space):
    assert space.twins_digest == space.digest


def test_text_from_a_stack_stays_text(space):
    space.bazel("build", IMAGE)
    layout = space.folder / "bazel-bin/images/days"

    def blob(descriptor):
        return layout / "blobs" / descriptor["digest"].replace(":", "/")

    manifest = json.loads(blob({"digest": space.digest}).read_text())
    config = json.loads(blob(manifest["config"]).read_text())["config"]
    assert f"ODD={ODD}" in config["Env"] and config["Labels"]["verlforge.notice"] == ODD
    with tarfile.open(blob(manifest["layers"][-1])) as top:
        assert top.extractfile(ODD).read().decode() == ODD
    check = 'test "$(cat "/$ODD")" = "$ODD" && test ! -e ran'
    space.bazel("run", f"{IMAGE}.run", "--", "bash", "-lc", check)


def test_a_variant_that_changes_only_env_makes_no_layer(space):
    space.bazel("build", IMAGE)
    space.write("images/variant/stack.yaml", "format: 1\nextends: days\nenv: {MORE: more}\n")
    space.declare(["days", "variant"], [])
    space.bazel("build", "//images:variant.digest")
    assert space.executed("PackLayer", "ConfigureDebs", "TopLayer") == []
    assert digest(space, "variant") != space.digest


def test_a_corrupt_download_is_not_cached_and_no_output_has_the_password(space):
    assert all("Authorization" in headers for _, headers in space.index.requests)
    forget_the_wheel(space)
    space.index.files[WHEEL], content = b"corrupt", space.index.files[WHEEL]
    output = space.bazel("build", IMAGE, succeeds=False)
    assert "the lock has" in output and "Traceback" not in output
    space.index.files[WHEEL] = content
    output += space.log + space.bazel("build", IMAGE, f"{IMAGE}.sbom") + json.dumps(space.spawns())
    assert digest(space) == space.digest
    outputs = space.folder / "bazel-bin/images"
    files = [space.folder / LOCK, *outputs.glob("days.*.json"), *outputs.glob("days.parts/*.json")]
    files += [*outputs.glob("_layer/*/*/*.json"), *space.output_base.glob("*.log")]
    assert PASSWORD not in output
    assert [file for file in files if PASSWORD.encode() in file.read_bytes()] == []


def test_a_build_killed_in_a_download_poisons_nothing(space):
    forget_the_wheel(space)
    space.index.stalled.clear()
    space.index.stalls.add(WHEEL)
    build = space.start("build", IMAGE)
    wait_until(space.index.stalled.is_set, build)
    downloads = space.action_pids("verlforge.download.http_action")
    assert downloads
    for pid in (space.server_pid(), *downloads):
        os.kill(pid, signal.SIGKILL)
    build.communicate()
    space.index.stalls.clear()
    space.bazel("build", IMAGE)
    assert digest(space) == space.digest


def test_a_killed_lock_leaves_the_old_one(space):
    lock, old = script(space, "//tools:lock"), (space.folder / LOCK).read_bytes()
    space.index.stalled.clear()
    space.index.stalls.add("/simple/big/")
    with killed_afterwards(space, lock, "days", "--upgrade", "big") as process:
        wait_until(space.index.stalled.is_set, process)
    space.index.stalls.clear()
    assert (space.folder / LOCK).read_bytes() == old


def test_the_disk_is_freed_and_an_unpack_survives_a_kill_and_a_twin(space):
    run, roots = script(space, f"{IMAGE}.run"), space.cache / "roots"
    subprocess.run([run, "true"], check=True)
    output = space.bazel("run", "//tools:disk", "--", "--free", "roots")
    assert "(freed 0.0 GB)" not in output and "(freed " in output and not list(roots.iterdir())
    with killed_afterwards(space, run, "true") as process:
        wait_until(lambda: any(roots.glob("scratch-*/tree/usr")), process)
    verify = [run, "bash", "-c", "cd / && md5sum --quiet -c var/lib/dpkg/info/*.md5sums"]
    twins = [subprocess.Popen(verify) for _ in range(2)]
    assert [twin.wait() for twin in twins] == [0, 0]
    assert not list(roots.glob("scratch-*"))


def test_a_full_disk_gives_a_clear_error(space):
    small = ["--dev-bind", "/", "/", "--size", "9000000", "--tmpfs", space.cache / "roots"]
    command = [BUBBLEWRAP, *small, script(space, f"{IMAGE}.run"), "true"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert "No space left" in result.stderr and "//tools:disk" in result.stderr
    assert result.returncode == 1 and "Traceback" not in result.stderr


def test_a_killed_push_harms_nothing_and_the_next_one_is_whole(space):
    push = script(space, f"{IMAGE}.push")
    with services.registry() as host:
        with killed_afterwards(space, push, f"{host}/days", stderr=subprocess.PIPE) as process:
            assert b"pushed blob" in process.stderr.readline()
        subprocess.run([push, f"{host}/days"], check=True, capture_output=True)
        crane = os.environ["CRANE"]
        assert subprocess.getoutput(f"{crane} digest {host}/days") == space.digest
        subprocess.run([crane, "validate", "--remote", f"{host}/days"], check=True)


def test_freed_outputs_come_back(space):
    space.bazel("run", "//tools:disk", "--", "--free", "outputs")
    assert not (space.folder / "bazel-bin/images").exists()
    space.bazel("build", f"{IMAGE}.digest")
    assert digest(space) == space.digest
