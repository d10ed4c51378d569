"""Rehearses //images:rocm_prebuilt: its unedited stack is locked, built and run as the README says.

PyPI, conda-forge and the model are real. support/rocm_stand_ins.py has the other servers.
"""

import contextlib
import dataclasses
import hashlib
import json
import socket
from pathlib import Path
from types import SimpleNamespace

import pytest

from support import rocm_stand_ins as stand_ins
from support.rocm_stand_ins import INDEX, KERNELS, VERSIONS, WHEELS
from support.server import FileServer
from support.services import signer
from support.ubuntu import DebianAsUbuntu
from support.workspace import Workspace
from verlforge.core.files import remove_tree
from verlforge.core.host.settings import load_settings
from verlforge.core.lockfile import read_lock
from verlforge.download.http_clients import client_for
from verlforge.download.simple_index import project_files
from verlforge.lock.context import LockContext
from verlforge.sandbox.store import Store

UPSTREAM = "--config=upstream"
LOCK = ("run", UPSTREAM, "//tools:lock", "--")
IMAGE = "//images:rocm_prebuilt"
LOCK_FILE = "images/rocm_prebuilt/lock.upstream.json"
VLLM = "https://wheels.vllm.ai"
HOSTS = (
    VLLM,
    "https://repo.radeon.com",
    "http://archive.ubuntu.com",
    "https://snapshot.ubuntu.com",
)
VARIANT = "format: 1\nextends: rocm_prebuilt\n"


def publish(world, folder):
    server, images = world.server, world.space.folder / "images"
    settings = dataclasses.replace(load_settings(), cache_dir=str(folder / "sources"))
    server.files = DebianAsUbuntu(folder)
    stand_ins.read_plus_as_space(server)
    with Store(settings) as store, signer() as gpg:
        context = LockContext(settings, store)
        torch = stand_ins.cpu_torch(context, images / "cpu/lock.json")
        sdists = read_lock(images / "rocm_gfx942/lock.json").files("image", "sdist")
        [vllm] = context.downloaded([file for file in sdists if file.name == "vllm"])
        assert vllm.name == f"vllm-{VERSIONS['vllm'].partition('+')[0]}.tar.gz"
        stand_ins.publish_wheels(server, folder, torch, vllm)
        stand_ins.publish_rocm(server, gpg, folder, torch)
        stand_ins.publish_ubuntu(server, gpg, folder)
        tools = world.space.folder / "tools/toolchain/lock.json"
        stand_ins.trust_as_ubuntu(server, gpg, folder, tools)
    remove_tree(folder / "sources")


@contextlib.contextmanager
def rehearsal(folder):
    """It shares only the tools with this machine, so that no stand-in stays in a cache."""
    with FileServer() as server:
        space = Workspace(folder, with_fixture=False)
        space.add_shipped()
        (space.folder / LOCK_FILE).unlink(missing_ok=True)
        space.write("user.bazelrc", "build --disk_cache=\n")
        (folder / "cache").mkdir()
        for name in ("repodata", "tools"):
            (shared := Path(space.env["VERLFORGE_CACHE"], name)).mkdir(exist_ok=True)
            (folder / "cache" / name).symlink_to(shared)
        space.env["VERLFORGE_CACHE"] = str(folder / "cache")
        space.env["VERLFORGE_MIRRORS"] = " ".join(f"{host}={server.url}" for host in HOSTS)
        try:
            publish(world := SimpleNamespace(server=server, space=space), folder)
            yield world
        finally:
            space.remove()
            remove_tree(folder / "cache")


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    with rehearsal(tmp_path_factory.mktemp("prebuilt")) as world:
        world.space.bazel(*LOCK, "rocm_prebuilt")
        world.lock = read_lock(world.space.folder / LOCK_FILE)
        world.output = world.space.bazel("build", UPSTREAM, IMAGE)
        world.actions = {spawn["mnemonic"] for spawn in world.space.spawns()}
        yield world


@pytest.fixture(autouse=True)
def undo_edits(world):
    with world.space.restored(), world.server.restored():
        yield


def in_image(world, script):
    arguments = ["--network", "none", "sh", "-ec", f"echo BEGIN; {script}"]
    output = world.space.bazel("run", UPSTREAM, f"{IMAGE}.run", "--", *arguments)
    return output.rpartition("BEGIN\n")[2].strip()


def failed_lock(world, stack):
    """Locks from nothing, and checks that this fails cleanly."""
    (lock := world.space.folder / f"images/{stack}/lock.upstream.json").unlink(missing_ok=True)
    output = world.space.bazel(*LOCK, stack, succeeds=False)
    assert "Traceback" not in output and "Fix: " in output and not lock.exists(), output
    return output


def assert_only_rocm(world, lock):
    """No set of the lock has CUDA, and each package of the ROCm index is that index's file."""
    served = {
        hashlib.sha256(content).hexdigest()
        for path, content in world.server.files.items()
        if path.startswith(WHEELS)
    }
    for file in (file for files in lock.sets.values() for file in files):
        assert not file.name.startswith(("nvidia", "cuda", "pytorch", "libtorch")), file
        if file.name in VERSIONS:
            assert (file.version, file.details) == (VERSIONS[file.name], {"index": VLLM + INDEX})
            assert file.sha256 in served


def test_verl_check_passes_with_its_step_of_grpo(world):
    report = json.loads(in_image(world, "verl-check --no-gpu --json"))
    results = {check["name"]: check for check in report["checks"]}
    assert report["ok"] and results["grpo"]["status"] == "ok"
    for name in ("torch", "triton", "vllm"):
        assert f"{name} {VERSIONS[name]}" in results["versions"]["detail"]


def test_verls_vllm_rollout_imports_beside_what_was_resolved(world):
    script = "import verl.workers.rollout.vllm_rollout.vllm_async_server as s; print(s.__name__)"
    assert in_image(world, f"python -c '{script}'").endswith("vllm_async_server")


def test_nothing_compiles_in_shards(world):
    assert "BuildWheel" in world.actions and not {"RecordBuild", "CompileShard"} & world.actions


def test_the_build_says_that_it_is_untried(world):
    assert "never built this image" in world.output


def test_only_the_kernels_of_gfx942_remain(world):
    found = in_image(world, "find /opt/rocm/ /opt/conda/lib/*/*/aiter_meta -path '*gfx*' -type f")
    assert {path.removeprefix("/opt/rocm/") for path in found.split() if "aiter" not in path} == {
        path.format("gfx942") for path in KERNELS.values()
    }
    assert {path.split("/")[-2] for path in found.split() if "aiter" in path} == {"gfx942"}


def test_pypis_newer_and_equal_releases_are_not_taken(world):
    settings = load_settings()
    for release in ("torch-2.13.0", "torch-2.11.0", "triton-3.6.0", "vllm-0.24.0"):
        client, name = client_for("wheel", settings), release.partition("-")[0]
        on_pypi = project_files(client, settings.pypi_indexes[0], name)
        assert any(file.startswith(f"{release}-") for file in on_pypi)
    locked = {file.name for file in world.lock.files("image", "wheel")}
    assert locked & set(VERSIONS) == set(VERSIONS) - {"torchaudio"}
    assert_only_rocm(world, world.lock)


def test_other_packages_and_build_roots_get_the_same_torch(world):
    """Without vLLM, nothing names a local version, so only `indexes` keeps PyPI's torch out."""
    space = world.space
    space.write(
        "images/mine/stack.upstream.yaml",
        f"{VARIANT}remove: [vllm]\nwheels: [liger-kernel]\nnative: [ext]\n",
    )
    space.write(
        "third_party/ext/package.yaml",
        "format: 1\nsource: {folder: src, project: ext==1}\nrequires: []\n"
        "build: {wheels: [flash-attn, timm, triton]}\n",
    )
    space.write("third_party/ext/src/setup.py", "")
    space.bazel(*LOCK, "mine")
    lock = read_lock(space.folder / "images/mine/lock.upstream.json")
    for name in ("image", "build:ext"):
        assert {"torch", "triton"} <= {file.name for file in lock.files(name, "wheel")}
    assert_only_rocm(world, lock)


def test_a_package_that_needs_cuda_stops_the_lock(world):
    world.space.write("images/mine/stack.upstream.yaml", f"{VARIANT}wheels: [cupy-cuda13x==14.0.1]")
    assert "allows cuda-pathfinder only from the index `vllm`" in failed_lock(world, "mine")


def test_an_index_that_lacks_a_wheel_stops_the_lock(world):
    """vLLM asks for triton==3.6.0, which PyPI's build for CUDA would satisfy."""
    del world.server.files[f"{INDEX}/triton/"]
    output = failed_lock(world, "rocm_prebuilt")
    assert f"allows triton only from the index `vllm`, {VLLM}{INDEX}" in output


def test_an_index_that_is_down_stops_the_lock(world):
    with socket.socket() as closed:  # It is bound and never listens, so it refuses connections.
        closed.bind(("127.0.0.1", 0))
        down = f" {VLLM}/rocm=http://127.0.0.1:{closed.getsockname()[1]}"
        world.space.env["VERLFORGE_MIRRORS"] += down
        output = failed_lock(world, "rocm_prebuilt")
    assert "on the index `vllm`" in output and "set VERLFORGE_MIRRORS to a mirror" in output
