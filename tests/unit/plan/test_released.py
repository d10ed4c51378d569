"""What commit c91586f wrote still works, though the shipped stacks have gained packages."""

import json
from pathlib import Path

import pytest

from support.shipped import inside_shipped
from verlforge.config.definition import load_definition
from verlforge.core.lockfile import Lock, write_lock
from verlforge.plan.image import Planner
from verlforge.plan.targets import SharedTargets

REQUESTED = json.loads(Path("tests/released/requested.json").read_text())


def test_the_released_example_gives_the_packages_that_it_locked(tmp_path, monkeypatch):
    with inside_shipped(tmp_path, monkeypatch, "tests/released/examples"):
        definition = load_definition("team")
        plan = Planner(definition, definition.current_lock(), SharedTargets()).plan()
    assert sorted(plan.native) == ["polyleven", "qwen_vl_utils", "verl", "verl_cpu_sft"]


@pytest.mark.parametrize("shipped", REQUESTED)
def test_so_does_a_stack_that_extends_any_shipped_one(shipped, tmp_path, monkeypatch):
    with inside_shipped(tmp_path, monkeypatch):
        Path("images/team").mkdir()
        Path("images/team/stack.yaml").write_text(f"format: 1\nextends: {shipped}\nwheels: []")
        write_lock(Path("images/team/lock.json"), Lock(REQUESTED[shipped], {}))
        definition = load_definition("team")
        locked = definition.as_locked(definition.current_lock())
    assert "verl_check" in definition.recipes.keys() - locked.recipes.keys()
