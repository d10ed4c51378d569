"""A pytest plug-in that applies suites.yaml's expectations in the image and records results."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pytest

_FOLDER = Path(os.environ["VERLFORGE_RESULTS"])
_expected = json.loads((_FOLDER / "expected.json").read_text())
_happened: dict[str, Any] = {"matched": [], "eligible": 0, "selected": 0, "outcomes": {}}


def _entry_for(item: pytest.Item, names: Iterable[str]) -> str | None:
    """A name without parameters stands for all of a test's parameters."""
    case = item.nodeid.partition("::")[2]
    entry = next((name for name in names if name in (case, case.partition("[")[0])), None)
    if entry:
        _happened["matched"].append([entry, case])
    return entry


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    items[:] = [item for item in items if not _entry_for(item, _expected["excluded_cases"])]
    _happened["eligible"] = len(items)
    for item in items:
        if entry := _entry_for(item, _expected["expected_failures"]):
            reason = _expected["expected_failures"][entry]
            item.add_marker(pytest.mark.xfail(reason=reason, strict=True))


def pytest_collection_finish(session: pytest.Session) -> None:
    _happened["selected"] = len(session.items)


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    if report.when == "call" or not report.passed:
        outcome = "xfailed" if hasattr(report, "wasxfail") and report.skipped else report.outcome
        _happened["outcomes"][report.nodeid.partition("::")[2]] = outcome


def pytest_sessionfinish() -> None:
    (_FOLDER / "happened.json").write_text(json.dumps(_happened))
