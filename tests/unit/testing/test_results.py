"""From the plan to the summary, with a stand-in for the sandbox in which pytest runs."""

import argparse
import dataclasses
import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from verlforge.cli import summary
from verlforge.core.errors import UserError
from verlforge.plan import suites
from verlforge.plan.suite_specs import DetectedGpus, PlannedTest, RunnerSpec, SuitePlan
from verlforge.testing import runner

TEST = PlannedTest("cpu/a", "tests/a.py", False, [], 2, 1, 1024, 0, "short", False, {}, {})
SPEC = RunnerSpec(Path("image"), [], "", {}, "a local checkout", "", {}, {}, None, TEST)


@pytest.fixture
def run(tmp_path, monkeypatch):
    sandbox = SimpleNamespace(
        own=tmp_path,
        image=SimpleNamespace(name="cpu"),
        run=lambda *_, **__: SimpleNamespace(status=0),
        verl_version=lambda: "1",
    )
    monkeypatch.setattr(runner, "SuiteSandbox", lambda *_: sandbox)
    report = tmp_path / "bazel-testlogs/team/ci/cpu/a/test.xml"
    report.parent.mkdir(parents=True)
    return lambda: runner.run_test_file(SPEC, None, [], report)


def test_too_few_passing_cases_fail_and_show_in_the_summary(tmp_path, monkeypatch, capsys, run):
    outcomes = {"test_1": "passed", "test_2": "skipped"}
    happened = {"matched": [], "eligible": 2, "selected": 2, "outcomes": outcomes}
    (tmp_path / "happened.json").write_text(json.dumps(happened))
    [fault] = run()
    assert fault.startswith("1 cases passed, fewer than the 2")
    plan = SuitePlan({}, "", "", [], "", {}, {}, DetectedGpus("", [], ""), [TEST], {}, [], {}, [])
    (tmp_path / "plan").write_text(json.dumps(dataclasses.asdict(plan)))
    monkeypatch.setenv("BUILD_WORKSPACE_DIRECTORY", str(tmp_path))
    capsys.readouterr()
    summary.run(argparse.Namespace(spec=tmp_path / "plan", target="//team/ci:summary"))
    assert f"  tests/a.py: 1 passed, 1 skipped\n    FAILED: {fault}" in capsys.readouterr().out


def test_a_session_that_wrote_nothing_fails(run):
    assert run() == ["pytest ended with status 0 before it finished the session."]


@pytest.mark.parametrize("name", ["happened.json", "junit.xml"])
def test_a_result_that_is_a_link_is_not_read(tmp_path, run, name):
    (tmp_path / "elsewhere").write_text("{}")
    (tmp_path / name).symlink_to(tmp_path / "elsewhere")
    with pytest.raises(UserError, match=f"{name} is a symbolic link"):
        run()


def test_a_crash_while_planning_becomes_the_plans_error(monkeypatch, capsys):
    monkeypatch.setattr(suites, "SuitePlanner", lambda *_: int(float("inf")))
    suites.main()
    assert "OverflowError" in json.loads(capsys.readouterr().out)["main"]["error"]
