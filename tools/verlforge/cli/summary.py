"""Says what the last run of each of verl's test targets covered, and what was not run."""

import argparse
import os
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from verlforge.core.action import read_spec
from verlforge.plan.suite_specs import PlannedTest, SuitePlan
from verlforge.testing.junit import read_facts


def _last_run(logs: Path, test: PlannedTest) -> dict[str, Any] | None:
    reports = (logs / test.name).glob("**/test.xml")
    newest = max(reports, key=lambda report: report.stat().st_mtime, default=None)
    if newest is None:
        return None
    facts = read_facts(newest) or {"faults": ["it was stopped, or failed before pytest began"]}
    return {
        **facts,
        "time": time.strftime("%Y-%m-%d %H:%M", time.localtime(newest.stat().st_mtime)),
    }


def summary_lines(plan: SuitePlan, logs: Path) -> Iterator[str]:
    runs = {test.file: _last_run(logs, test) for test in plan.tests}
    ran = {file: run for file, run in runs.items() if run}
    totals: Counter[str] = sum((Counter(run.get("outcomes")) for run in ran.values()), Counter())
    sources = {
        f"{run['source']}, in //images:{run['image']}" for run in ran.values() if "source" in run
    }
    yield from (f"Source: {source}" for source in sorted(sources))
    yield f"Files: {len(ran)} run, {sum(bool(run['faults']) for run in ran.values())} failed"
    if times := sorted(run["time"] for run in ran.values()):
        yield f"Results: each target's last, from {times[0]} to {times[-1]}"
    yield f"Cases: {_counts(totals)}"
    used = {item for run in ran.values() for item in run.get("tree", {}).items()}
    yield from (f"Used: {path} at {commit}" for path, commit in sorted(used))
    yield "\nRun:"
    for file, run in ran.items():
        narrowed = f" (only with {' '.join(run['arguments'])})" if run.get("arguments") else ""
        yield f"  {file}: {_counts(run.get('outcomes', {}))}{narrowed}"
        yield from (f"    FAILED: {fault}" for fault in run["faults"])
    yield "\nNot run:"
    for test in plan.tests:
        if test.file not in ran:
            why = "it is in the slow suite" if test.slow else "no result yet"
            why = f"needs GPUs ({test.gpus})" if test.gpus else why
            yield f"  {test.file}: {why}"
        yield from (f"  {test.file}::{c}: {why}" for c, why in test.excluded_cases.items())
    yield from (f"  {file}: {entry.reason}" for file, entry in plan.excluded_files.items())
    if plan.install_report:
        yield f"\ninstall_commands are never run. The lock of //images:{plan.images['cpu']} has:"
    for command, findings in plan.install_report:
        yield f"  $ {command}"
        yield from (f"      {finding}" for finding in findings)


def _counts(outcomes: dict[str, int]) -> str:
    return ", ".join(f"{count} {outcome}" for outcome, count in sorted(outcomes.items())) or "none"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The command has no arguments of its own."""


def run(arguments: argparse.Namespace) -> None:
    package = arguments.target.rpartition("//")[2].partition(":")[0]
    logs = Path(os.environ.get("BUILD_WORKSPACE_DIRECTORY", "."), "bazel-testlogs", package)
    print("\n".join(summary_lines(read_spec(SuitePlan, arguments.spec), logs)))
