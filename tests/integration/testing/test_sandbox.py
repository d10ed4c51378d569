"""The private machine in which verl's tests run, made from //images:cpu."""

import os

import pytest

from verlforge.core.errors import UserError
from verlforge.download.verl_source import find_tests
from verlforge.testing.inventory import inventory_faults
from verlforge.testing.sandbox import TestSandbox

SPEC = {"source_archive": "", "source_files": {}, "env_vars": [], "tree": {}}


@pytest.fixture
def room(shared_store):
    return TestSandbox(SPEC | {"image": os.environ["IMAGE"]}, shared_store)


def python(room, source):
    return room.run(["python", "-c", source]).check("the script failed", "").strip()


def test_loopback_is_the_only_network(room):
    source = (
        "import socket; print(socket.if_nameindex(), socket.gethostbyname(socket.gethostname()))"
    )
    assert python(room, source) == "[(1, 'lo')] 127.0.0.1"


def test_ray_does_not_ask_the_cloud_who_it_is(room):
    source = """
import os
from ray._common.usage import usage_lib
asked = []
usage_lib.get_cloud_from_metadata_requests = lambda: asked.append(True)
for file in ("~/ray_bootstrap_config.yaml", "/absent"):
    usage_lib.get_cluster_config_to_report(os.path.expanduser(file))
    print(len(asked))
"""
    assert python(room, source).split() == ["0", "1"]


def test_a_result_is_never_cached_under_another_gpu(room):
    with pytest.raises(UserError, match="not run: the GPUs or the driver changed"):
        room.pass_in_gpus({"vendor": "cuda", "models": ["made up"], "driver": "0"}, 1)


def test_a_file_that_no_target_covers_fails_the_inventory(room):
    files = [f"tests/{path}" for path in find_tests(room.source / "tests")]
    test = {"test_dir": "tests", "files": [*files[1:], "tests/test_gone.py"], "excluded_files": {}}
    assert list(inventory_faults(room, test)) == [
        f"no target covers {files[0]}",
        "tests/test_gone.py is listed but no longer exists",
    ]
