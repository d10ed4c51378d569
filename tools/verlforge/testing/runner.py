"""Runs one test file as a Bazel test: SPEC_FILE [ARGUMENT FOR PYTEST]..."""

import json
import os
import shutil
import signal
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from verlforge.core.action import read_spec
from verlforge.core.errors import run_main
from verlforge.core.host.settings import load_settings
from verlforge.plan.suite_specs import PlannedTest, RunnerSpec
from verlforge.sandbox.outputs import output_file
from verlforge.sandbox.store import Store
from verlforge.testing.junit import write_report
from verlforge.testing.sandbox import OWN, SOURCE, SuiteSandbox
from verlforge.testing.verdict import Happened, faults

_PYTEST = ["python", "-m", "pytest", "-p", "verlforge_plugin", "-p", "no:cacheprovider"]
_OPTIONS = [
    "--asyncio-mode=auto",
    "-ra",
    "-v",
    f"--rootdir={SOURCE}",
    f"--junitxml={OWN}/junit.xml",
]


def run_test_file(
    spec: RunnerSpec, store: Store, arguments: Sequence[str], report: Path
) -> list[str]:
    """Returns the reasons why the run failed. It passed if there are none."""
    test = spec.test
    sandbox = SuiteSandbox(spec, store)
    if spec.gpus and test.gpus:
        sandbox.pass_in_gpus(spec.gpus, test.gpus)
    shutil.copyfile(
        Path(__file__).with_name("pytest_plugin.py"), sandbox.own / "verlforge_plugin.py"
    )
    (sandbox.own / "expected.json").write_text(json.dumps(vars(test)))
    file = test.file
    if spec.own_file:
        file = f"{OWN}/{shutil.copyfile(spec.own_file, sandbox.own / Path(file).name).name}"
    result = sandbox.run(
        [*_PYTEST, *_OPTIONS, file, *arguments], capture=False, VERLFORGE_RESULTS=OWN
    )

    written = output_file(sandbox.own, "happened.json")
    happened = read_spec(Happened, written) if written else None
    found = list(faults(test, result.status, happened, narrowed=bool(arguments)))
    facts = {
        "file": test.file,
        "source": f"verl {sandbox.verl_version()}, {spec.source_description}",
        "image": sandbox.image.name,
        "tree": spec.pins,
        "outcomes": Counter(happened.outcomes.values()) if happened else {},
        "arguments": list(arguments),
    }
    write_report(output_file(sandbox.own, "junit.xml"), report, facts, found)
    _print_summary(facts, test, found)
    return found


def _print_summary(facts: dict[str, Any], test: PlannedTest, found: Sequence[str]) -> None:
    counts = ", ".join(f"{count} {outcome}" for outcome, count in facts["outcomes"].items())
    print(f"\nSource: {facts['source']}, in //images:{facts['image']}")
    print(f"{test.file}: {counts or 'no case ran'}; at least {test.cases} must pass")
    for path, commit in facts["tree"].items():
        print(f"Used: {path} at {commit}")
    for case, reason in test.excluded_cases.items():
        print(f"Not run: {case}: {reason}")
    for fault in found:
        print(f"FAILED: {fault}")


def main() -> int:
    spec_file, *arguments = sys.argv[1:]
    if selected := os.environ.get("TESTBRIDGE_TEST_ONLY"):
        arguments += ["-k", selected.replace("::", " and ")]
    # Bazel sends this signal on a timeout. Exiting normally lets the store remove the test's files.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with Store(load_settings()) as store:
        report = Path(os.environ.get("XML_OUTPUT_FILE") or store.scratch() / "junit.xml")
        spec = read_spec(RunnerSpec, Path(spec_file))
        return 1 if run_test_file(spec, store, arguments, report) else 0


if __name__ == "__main__":
    run_main(main)
