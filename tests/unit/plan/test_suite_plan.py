"""The images and the source that the plan of the suites chooses."""

import json
from pathlib import Path

import pytest

from support.shipped import inside_shipped
from verlforge.plan import suites


@pytest.fixture
def plan(tmp_path, monkeypatch, capsys):
    def plan(**variables):
        for name in ("VERL_CHECKOUT", "VERLFORGE_CHECKOUTS"):
            monkeypatch.setenv(name, variables.get(name, ""))
        suites.main()
        return json.loads(capsys.readouterr().out)["main"]

    (workspace := tmp_path / "workspace").mkdir()
    with inside_shipped(workspace, monkeypatch):
        Path("ci/suites.yaml").write_text("format: 1\nimages: {cpu: cpu}\n")
        yield plan


def checkout(folder):
    (folder / "verl").mkdir(parents=True)
    (folder / "tests").mkdir()
    (folder / f"tests/test_{folder.name}_on_cpu.py").touch()
    return str(folder)


def test_gpu_images_need_not_be_named(plan):
    planned = plan()
    assert planned["error"] == ""
    assert (planned["images"], list(planned["image_labels"])) == ({"cpu": "cpu"}, ["cpu"])


def test_the_checkout_of_the_native_package_is_tested_unless_another_is_named(plan, tmp_path):
    shared = {"VERLFORGE_CHECKOUTS": f"verl={checkout(tmp_path / 'a')}"}
    assert [test["file"] for test in plan(**shared)["tests"]] == ["tests/test_a_on_cpu.py"]
    both = plan(**shared, VERL_CHECKOUT=checkout(tmp_path / "b"))
    assert [test["file"] for test in both["tests"]] == ["tests/test_b_on_cpu.py"]


def test_the_checkout_of_another_package_leaves_the_suites_alone(plan, tmp_path):
    assert plan(VERLFORGE_CHECKOUTS=f"vllm={tmp_path}")["source"]["kind"] == "image"


def test_a_folder_that_is_no_checkout_is_named_with_its_variable(plan, tmp_path):
    error = plan(VERLFORGE_CHECKOUTS=f"verl={tmp_path}")["error"]
    assert error.startswith(f"VERLFORGE_CHECKOUTS=verl={tmp_path} has no verl/ and tests/.")
