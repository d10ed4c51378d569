"""Locks that commit c91586f wrote stay current, though the shipped stacks have gained packages."""

import json
import os
import shutil
import tarfile
from pathlib import Path

import pytest

from verlforge.config.definition import load_definition
from verlforge.core.lockfile import Lock, write_lock
from verlforge.plan.image import Planner

RELEASED = Path("tests/stack/released").absolute()
REQUESTED = json.loads((RELEASED / "requested.json").read_text())


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    with tarfile.open(os.environ["SHIPPED"]) as shipped:
        shipped.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def test_the_released_example_gives_the_packages_that_it_locked():
    shutil.copytree(RELEASED, "images/team")
    shutil.copytree("examples/third_party/polyleven", "third_party/polyleven")
    definition = load_definition("team")
    plan = Planner(definition, definition.current_lock()).plan()
    assert sorted(plan["native"]) == ["polyleven", "qwen_vl_utils", "verl", "verl_cpu_sft"]


@pytest.mark.parametrize("shipped", REQUESTED)
def test_so_does_a_stack_that_extends_any_shipped_one(shipped):
    Path("images/team").mkdir()
    Path("images/team/stack.yaml").write_text(f"format: 1\nextends: {shipped}\nwheels: []")
    write_lock(Path("images/team/lock.json"), Lock(REQUESTED[shipped], {}))
    definition = load_definition("team")
    assert (
        "verl_check"
        in definition.recipes.keys()
        - definition.as_locked(definition.current_lock()).recipes.keys()
    )
