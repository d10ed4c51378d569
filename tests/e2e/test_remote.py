"""Builds and suites on a real BuildGrid.

Filling a cluster takes minutes, so one test follows one cluster from its first build to its end.
Each step of that test is a function, and is reported as a subtest.
"""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

import pytest

from support.server import FileServer
from support.services import free_port
from support.workspace import Workspace
from verlforge.core.files import remove_tree, sha256_of
from verlforge.core.host.settings import load_settings
from verlforge.sandbox.sandbox import BUBBLEWRAP

DIGEST = "//images:toy_cxx.digest"
SOURCE = "third_party/matcher/src"
PORT = free_port()
URL = f"grpc://127.0.0.1:{PORT}"
CLUSTER = Path(load_settings().cache_dir, "clusters", str(PORT))
REMOTE = ["--config=remote", f"--remote_executor={URL}"]
CACHE = ["--config=ci", f"--remote_cache={URL}"]
ALWAYS_LOCAL = ("StageProgram", "CopyBuild")
READS_A_MODEL = """
import pathlib
def test_model():
    assert (pathlib.Path.home() / "models/Org/Tiny/w.safetensors").read_text() == "weights"
"""


def cluster(*arguments):
    command = [os.environ["CLUSTER"], *arguments, f"--port={PORT}"]
    return subprocess.run(command, text=True, capture_output=True)


def prepare(space, hub):
    space.declare(["toy_cxx"], ["matcher"])
    space.env |= {"HF_ENDPOINT": hub.url, "HF_HUB_OFFLINE": "0", "HF_TOKEN": ""}
    space.write("user.bazelrc", f"common '--repo_env=VERL_CHECKOUT={space.folder}/verl'")
    space.write("verl/verl/version/version", "0.0.1")
    space.write("verl/tests/test_model_on_cpu.py", READS_A_MODEL)
    space.write("ci/BUILD.bazel", 'load("//:defs.bzl", "verl_suites")\nverl_suites("verl")')
    space.write("ci/verl_config.yml", "verl_config: {required_models: [Org/Tiny]}")
    images = dict.fromkeys(("cpu", "rocm", "cuda"), "toy_cxx")
    space.write("ci/suites.yaml", json.dumps({"format": 1, "images": images}))


@pytest.fixture(scope="module")
def hub():
    with FileServer() as server:
        server.publish_on_hub("model", "Org/Tiny", "7" * 40, {"w.safetensors": b"weights"})
        yield server


@pytest.fixture(scope="module")
def space(tmp_path_factory, hub):
    space = Workspace(tmp_path_factory.mktemp("remote"))
    prepare(space, hub)
    space.hub = hub
    try:
        space.bazel("run", "//tools:lock", "--", "models")
        yield space
    finally:
        space.remove()


@pytest.fixture(autouse=True)
def undo_edits(space):
    with space.restored():
        yield


@pytest.fixture
def running_cluster():
    try:
        started = cluster("start", "--workers=2")
        assert started.returncode == 0, started.stderr
        yield
    finally:
        cluster("stop")


def uncached_target(space):
    """Declares a target with one quick action that no cache has seen, and returns its label."""
    rule = f'genrule(name = "new", outs = ["out"], cmd = "echo {uuid.uuid4()} > $@")'
    space.write("new/BUILD.bazel", rule)
    return "//new"


def digest(space):
    return (space.folder / "bazel-bin/images/toy_cxx.digest").read_text().strip()


def local_digest(space):
    """Built from nothing but this machine's own cache, which no remote result ever enters."""
    space.bazel("clean")
    space.bazel("build", DIGEST)
    return digest(space)


def ran(space):
    """Returns where each kind of action ran in the last command, unless it is always local."""
    places = {}
    for spawn in space.spawns():
        if not spawn.get("cacheHit") and spawn["mnemonic"] not in ALWAYS_LOCAL:
            places.setdefault(spawn["mnemonic"], set()).add(spawn["runner"])
    return places


def stored(digest):
    return CLUSTER / "server/blobs/cas/objects" / digest[7:9] / digest[9:]


def roots():
    """When each tree of each worker was unpacked."""
    trees = CLUSTER.glob("worker-*/roots/*/roots/" + "[0-9a-f]" * 20)
    return {tree: tree.stat().st_ctime_ns for tree in trees}


def processes():
    """The parent and the command line of each."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            parent = int((folder / "stat").read_text().rpartition(")")[2].split()[1])
            found[int(folder.name)] = (parent, (folder / "cmdline").read_text(errors="replace"))
    return found


def compiling_workers():
    """The sandbox of each worker in which a shard's compiler runs at this moment."""
    table, workers = processes(), {}
    for compiler in [pid for pid, (_, command) in table.items() if "/cc1plus" in command]:
        pid, in_shard = compiler, False
        while pid in table:
            parent, command = table[pid]
            in_shard |= "verlforge.native.shard" in command
            if in_shard and f"{CLUSTER}/worker-" in command:
                workers[command] = pid
                break
            pid = parent
    return workers


def build_watching(space, *arguments):
    """Gives Bazel's process again and again, for as long as it runs."""
    build = space.start("build", *arguments)
    while build.poll() is None:
        yield build
        time.sleep(0.2)


def a_second_cluster_on_the_port_is_refused_and_harms_nothing(space):
    result = cluster("start")
    assert result.returncode == 1 and f"port {PORT} is in use" in result.stderr
    assert (CLUSTER / "server/database").is_dir()


def two_workers_build_the_digest_of_a_local_build(space):
    expected, compiled = local_digest(space), set()
    space.bazel("clean")
    for build in build_watching(space, *REMOTE, DIGEST):  # noqa: B007
        compiled |= compiling_workers().keys()
    assert build.returncode == 0, build.communicate()[0]
    places = ran(space)
    assert places.pop("Fetch") == {"worker"}
    assert places.keys() >= {"RecordBuild", "CompileShard", "BuildWheel", "PackLayer"}
    assert set().union(*places.values()) == {"remote"}
    assert len(compiled) == 2
    assert digest(space) == expected


def a_suite_runs_on_workers_that_keep_their_roots(space):
    space.bazel("test", *REMOTE, "//ci:verl")
    assert ran(space)["TestRunner"] == {"remote"}
    before = roots()
    space.bazel("test", *REMOTE, "--nocache_test_results", "//ci:verl")
    assert before and before.items() <= roots().items()
    assert len({tree.name for tree in roots()}) == len({tree.name for tree in before})


def a_new_runner_executes_and_downloads_nothing(space):
    hub, folder = space.hub, Path(tempfile.mkdtemp(dir=space.folder.parent.parent))
    runner = Workspace(folder)
    prepare(runner, hub)
    shutil.copy(space.folder / "ci/lock.json", runner.folder / "ci")
    home = folder / "home"
    home.mkdir()
    runner.env |= {"HOME": str(home), "USER": "nobody", "VERLFORGE_CACHE": f"{home}/cache"}
    other_user = ["--unshare-user", "--uid", "65534", "--gid", "65534", "--dev-bind", "/", "/"]
    runner.wrapper = [BUBBLEWRAP, *other_user, "sh", "-c", 'umask 077; exec "$@"', "-"]
    runner.startup = ["--batch"]
    hub.requests.clear()
    try:
        output = runner.bazel("test", *CACHE, DIGEST, "//ci:verl")
        assert ran(runner) == {} and len(runner.spawns()) > 100, output
        assert "Executed 0 out of 2 tests" in output
        assert digest(runner) == digest(space)
        outputs = runner.output_base.glob("execroot/*/bazel-out/*/bin/**/*")
        outputs = [file for file in outputs if "_program" not in file.parts]
        heavy = (".deb", ".conda", ".whl", ".tar", ".gz", ".safetensors")
        assert [file for file in outputs if file.suffix in heavy and file.is_file()] == []
        assert hub.requests == [] and not (home / "cache/roots").exists()
        assert list(runner.folder.glob("bazel-testlogs/ci/cpu/tests/*/test.xml"))
    finally:
        remove_tree(folder)


def a_read_only_run_stores_nothing(space):
    space.edit("images/toy_cxx/stack.yaml", "format: 1", "format: 1\nworkdir: /proposed")
    blobs = set(CLUSTER.glob("server/blobs/cas/objects/*/*"))
    space.bazel("build", "--config=ci_read_only", CACHE[1], DIGEST)
    assert ran(space).keys() == {"TopLayer", "CheckLayers", "ImageManifest"}
    assert blobs and set(CLUSTER.glob("server/blobs/cas/objects/*/*")) == blobs


def a_killed_workers_shard_goes_to_the_other(space):
    space.edit(f"{SOURCE}/match.h", "#pragma once", f"#pragma once // {space.nonce}")
    killed = False
    for build in build_watching(space, *REMOTE, DIGEST):  # noqa: B007
        if not killed and (workers := compiling_workers()):
            os.kill(workers.popitem()[1], signal.SIGKILL)
            killed = True
    assert killed and build.returncode == 0, build.communicate()[0]
    assert digest(space) == local_digest(space)


def evicted_blobs_are_made_again(space):
    space.bazel("clean")
    space.bazel("build", *CACHE, DIGEST)
    expected = digest(space)
    layers = json.loads(stored(expected).read_text())
    for layer in layers["layers"][-3:]:
        stored(layer["digest"]).unlink()
    space.bazel("build", *CACHE, "//images:toy_cxx")
    layout = space.folder / "bazel-bin/images/toy_cxx"
    assert expected in (layout / "index.json").read_text()
    assert all(sha256_of(file) == file.name for file in layout.glob("blobs/sha256/*"))
    assert len(list(layout.glob("blobs/sha256/*"))) == len(layers["layers"]) + 2


def a_cache_that_stops_midway_gives_the_image_or_names_itself(space):
    space.edit(f"{SOURCE}/a.cc", "\n", f" // {space.nonce}\n")
    for build in build_watching(space, *CACHE, "--remote_retries=1", DIGEST):  # noqa: B007
        if CLUSTER.exists() and space.action_pids("verlforge.native"):
            assert cluster("stop").stdout == "Stopped.\n"
    output = build.communicate()[0]
    assert not CLUSTER.exists() and "Remote Cache: UNAVAILABLE" in output, output
    # The build fails only if it needs a result that it has left in the cache.
    assert build.returncode == 0 or "because of a remote cache error" in output, output
    space.bazel("build", DIGEST)
    assert digest(space) == local_digest(space)


def a_stopped_cluster_leaves_no_process_and_gives_a_clear_error(space):
    assert [line for _, line in processes().values() if str(CLUSTER) in line] == []
    assert "No cluster runs" in cluster("stop").stdout
    target = uncached_target(space)
    output = space.bazel("build", *REMOTE, "--remote_retries=1", target, succeeds=False)
    assert "Failed to query remote execution capabilities" in output, output


@pytest.mark.usefixtures("running_cluster")
def test_a_cluster_from_its_first_build_to_its_end(space, subtests):
    for step in (
        a_second_cluster_on_the_port_is_refused_and_harms_nothing,
        two_workers_build_the_digest_of_a_local_build,
        a_suite_runs_on_workers_that_keep_their_roots,
        a_new_runner_executes_and_downloads_nothing,
        a_read_only_run_stores_nothing,
        a_killed_workers_shard_goes_to_the_other,
        evicted_blobs_are_made_again,
        a_cache_that_stops_midway_gives_the_image_or_names_itself,
        a_stopped_cluster_leaves_no_process_and_gives_a_clear_error,
    ):
        with subtests.test(step.__name__):
            step(space)


def test_credentials_reach_their_host_and_no_log(space, server, tmp_path):
    secret = f"Bearer {space.nonce[::-1]}"
    (tmp_path / "headers").write_text(f"127.0.0.1 Authorization: {secret}\nother X-Key: 1\n")
    space.env["VERLFORGE_REMOTE_HEADERS"] = str(tmp_path / "headers")
    events = f"--build_event_json_file={space.output_base}/events.log"
    flags = ["--config=ci_read_only", f"--remote_cache={server.url}", "--announce_rc", events]
    output = space.bazel("build", *flags, uncached_target(space))
    headers = [{name.lower(): v for name, v in sent.items()} for _, sent in server.requests]
    assert {(sent["authorization"], sent.get("x-key")) for sent in headers} == {(secret, None)}
    logs = [log.read_text(errors="replace") for log in space.output_base.glob("*.log*")]
    assert logs and not any(secret in text for text in [output, *logs])
