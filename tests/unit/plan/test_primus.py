"""The stack on AMD's Primus image cannot be built here, so only its plan is checked."""

from pathlib import Path

import pytest

from support import made_up_lock
from support.shipped import inside_shipped
from verlforge.config.definition import load_definition
from verlforge.config.source_set import SourceSet
from verlforge.plan.image import Planner
from verlforge.plan.native import build_environment
from verlforge.plan.targets import SharedTargets


@pytest.fixture
def primus(tmp_path, monkeypatch):
    with inside_shipped(tmp_path, monkeypatch):
        definition = load_definition("rocm_primus", SourceSet.UPSTREAM)
        made_up_lock.lock_stack(definition)
        yield definition


def test_sglang_and_its_kernels_come_from_one_commit(primus):
    engine, kernels = (primus.recipes[folder].source for folder in ("sglang", "sgl_kernel"))
    assert (engine.git, engine.revision) == (kernels.git, kernels.revision)


def test_a_variant_for_one_gpu_overrides_the_list_that_the_base_sets(primus):
    Path("images/team").mkdir()
    Path("images/team/stack.upstream.yaml").write_text(
        "format: 1\nextends: rocm_primus\narchitectures: [gfx950]"
    )
    team = load_definition("team", SourceSet.UPSTREAM)
    lock = team.current_lock()
    assert "PYTORCH_ROCM_ARCH=gfx950" in Planner(team, lock, SharedTargets()).plan().parts.config
    for folder in ("vllm", "sgl_kernel"):
        assert build_environment(team, lock, folder)["PYTORCH_ROCM_ARCH"] == "gfx950"
