"""The sandbox in which verl's tests run, made from //images:cpu."""

import os
from pathlib import Path

import pytest

from verlforge.config.test_files import find_tests
from verlforge.core.errors import UserError
from verlforge.plan.suite_specs import DetectedGpus, Inventory, SandboxSpec
from verlforge.testing.inventory import inventory_faults
from verlforge.testing.sandbox import SuiteSandbox


@pytest.fixture
def sandbox(shared_store):
    return SuiteSandbox(
        SandboxSpec(Path(os.environ["IMAGE"]), [], "", {}, "", "", {}, {}, None), shared_store
    )


def python(sandbox, source):
    return sandbox.run(["python", "-c", source]).check("the script failed", "").strip()


def test_loopback_is_the_only_network(sandbox):
    source = (
        "import socket; print(socket.if_nameindex(), socket.gethostbyname(socket.gethostname()))"
    )
    assert python(sandbox, source) == "[(1, 'lo')] 127.0.0.1"


def test_ray_does_not_ask_the_cloud_who_it_is(sandbox):
    source = """
import os
from pathlib import Path
from ray._common.usage import usage_lib
asked = []
usage_lib.get_cloud_from_metadata_requests = lambda: asked.append(True)
for file in ("~/ray_bootstrap_config.yaml", "/absent"):
    usage_lib.get_cluster_config_to_report(os.path.expanduser(file))
    print(len(asked))
"""
    assert python(sandbox, source).split() == ["0", "1"]


def test_a_result_is_never_cached_under_another_gpu(sandbox):
    with pytest.raises(UserError, match="not run: the GPUs or the driver changed"):
        sandbox.pass_in_gpus(DetectedGpus("cuda", ["made up"], "0"), 1)


def test_a_file_that_no_target_covers_fails_the_inventory(sandbox):
    files = [f"tests/{path}" for path in find_tests(sandbox.source / "tests")]
    test = Inventory("suites.yaml", "tests", [*files[1:], "tests/test_gone.py"], {})
    assert list(inventory_faults(sandbox, test)) == [
        f"no target covers {files[0]}",
        "tests/test_gone.py is listed but no longer exists",
    ]
