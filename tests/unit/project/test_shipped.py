"""What is committed agrees with what it was generated from."""

import os
import tarfile
from pathlib import Path

import pytest

from dev.rule_reference import reference
from support.shipped import inside_shipped
from verlforge.config.definition import load_definition
from verlforge.config.source_set import SourceSet
from verlforge.config.suite_files import SuiteFiles
from verlforge.config.suite_lock import read_suite_lock, requests_of
from verlforge.config.suites import load_catalog
from verlforge.config.verl_config import load_config
from verlforge.config.yaml_file import load_yaml
from verlforge.core.lockfile import read_lock
from verlforge.lock.toolchain import TOOLS_FILE, TOOLS_LOCK, Tools
from verlforge.plan.grouping import MAX_LAYERS
from verlforge.plan.image import Planner
from verlforge.plan.targets import SharedTargets

with tarfile.open(os.environ["SHIPPED"]) as archive:
    LOCKS = [Path(name) for name in archive.getnames() if name.endswith("/lock.json")]


@pytest.mark.parametrize("lock", [lock for lock in LOCKS if "images" in lock.parts], ids=str)
def test_every_stacks_lock_is_current(lock, tmp_path, monkeypatch):
    with inside_shipped(tmp_path, monkeypatch, lock.parents[2]):
        definition = load_definition(lock.parent.name)
        assert definition.current_lock() == read_lock(tmp_path / lock)


@pytest.mark.parametrize("name", ["cpu", "cuda_sm90", "cuda_sm90_sglang", "rocm_gfx942"])
def test_an_image_leaves_layers_for_those_that_extend_it(name, tmp_path, monkeypatch):
    """The upstream CUDA images take two, for DeepEP and gdrcopy."""
    with inside_shipped(tmp_path, monkeypatch):
        definition = load_definition(name)
        plan = Planner(definition, definition.current_lock(), SharedTargets()).plan()
    assert len(plan.layers) <= MAX_LAYERS - 3


def test_the_lock_of_the_models_is_current(tmp_path, monkeypatch):
    with inside_shipped(tmp_path, monkeypatch):
        files = SuiteFiles.of(SourceSet.DEFAULT)
        requests = requests_of(load_config(files.config), load_catalog(files.catalog))
        assert requests == sorted(read_suite_lock(files.lock).pins)


def test_the_lock_of_the_tools_is_current():
    assert load_yaml(TOOLS_FILE, Tools, "").requested() == read_lock(TOOLS_LOCK).requested


def test_the_rule_reference_is_current():
    fix = "run `tools/bazel run //tools:rule_reference`"
    assert Path("docs/rules.md").read_text() == reference(Path("tools/rules")), fix
