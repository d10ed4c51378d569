"""The jobs of examples/cluster, with the CPU image and with no network but loopback."""

import os
import shlex
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest
import yaml

from support.images import ImageShell
from support.tools import program

PATH = "/usr/sbin:/usr/bin"
ON_EACH_NODE = """
import os, ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy as On
ray.init()
where = ray.remote(lambda: (os.environ["SLURMD_NODENAME"], os.getuid(), os.access("/opt", os.W_OK)))
calls = [where.options(scheduling_strategy=On(n["NodeID"], False)).remote() for n in ray.nodes()]
print("found", sorted(ray.get(calls)))
raise SystemExit(7)
"""
needs_slurm = pytest.mark.skipif(
    os.getuid() != 0 or not all(shutil.which(n, path=PATH) for n in ("slurmctld", "slurmd", "ip")),
    reason="it needs root, and Debian's slurmctld, slurmd and iproute2",
)


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    with tarfile.open(os.environ["SHIPPED"]) as shipped:
        shipped.extractall(top := tmp_path_factory.mktemp("shipped"), filter="data")
    return top / "examples/cluster"


def submit(examples, checks, *command):
    apart = ["unshare", "--mount", "--net", "--uts", "--pid", "--kill-child", "--mount-proc"]
    files = [program("apptainer", "apptainer").parents[1], Path(os.environ["SIF"]).resolve()]
    script = ["bash", Path(__file__).with_name("slurm.sh"), *files, examples / "ray.sbatch"]
    env = {"PATH": PATH, "VERL_CHECK_OPTIONS": checks}
    done = subprocess.run([*apart, *script, *command], env=env, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


@needs_slurm
def test_slurm_checks_both_nodes_and_runs_the_command_on_a_ray_of_both(examples):
    status, output = submit(examples, "--only shared-memory,caches", "python", "-c", ON_EACH_NODE)
    assert "found [('first', 65534, False), ('second', 65534, False)]" in output, output
    assert status == 7 and output.index("1: ok") < output.index("Ray runs on 2 nodes")


@needs_slurm
def test_a_node_that_fails_its_check_stops_the_job_before_ray(examples):
    status, output = submit(examples, "--only versions --time-limit 0.01", "echo", "started")
    assert status == 1 and "a node did not pass verl-check" in output, output
    assert "Ray" not in output and "started" not in output


def test_the_rayjob_names_one_image_by_digest_and_its_steps_work(examples, shared_store):
    pushed = f"r.example/verl@sha256:{'0' * 64}"
    text = (examples / "rayjob.yaml").read_text()
    job = yaml.safe_load(text.replace("REGISTRY/REPOSITORY@sha256:DIGEST", pushed))["spec"]
    groups = [job["rayClusterSpec"]["headGroupSpec"], *job["rayClusterSpec"]["workerGroupSpecs"]]
    for pod in (group["template"]["spec"] for group in groups):
        [check], [ray] = pod["initContainers"], pod["containers"]
        assert check["command"] == ["verl-check"] and check["image"] == ray["image"] == pushed
        assert check["resources"] == ray["resources"]
        assert {mount["name"] for mount in ray["volumeMounts"]} == {
            v["name"] for v in pod["volumes"]
        }
    assert (
        f"trainer.nnodes={sum(group.get('replicas', 1) for group in groups)}" in job["entrypoint"]
    )

    start = "ray start --head --num-cpus=1 --object-store-memory=100000000 --disable-usage-stats"
    output = ImageShell(os.environ["IMAGE"], shared_store)(
        f"""export HOME=/tmp USER=ray RAY_AUTH_TOKEN={"0" * 64}
        export RAY_AUTH_MODE={job["rayClusterSpec"]["authOptions"]["mode"]}
        bash -lc {shlex.quote(start)}
        for probe in 52365/api/local_raylet_healthz 8265/api/gcs_healthz; do
          wget --tries=30 --retry-connrefused --waitretry=1 -qO- http://localhost:$probe; echo
        done
        ray job submit --address http://127.0.0.1:8265 -- {job["entrypoint"]} --cfg job"""
    )
    assert output.count("\nsuccess") == 2 and "adv_estimator: grpo" in output
