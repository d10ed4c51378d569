"""Decides whether a test file passed. pytest alone would also accept a run that skipped it all."""

from collections.abc import Iterator
from dataclasses import dataclass

from verlforge.plan.suite_specs import PlannedTest

_NO_TESTS_COLLECTED = 5


@dataclass(frozen=True)
class Happened:
    """What our pytest plug-in recorded."""

    matched: list[list[str]]
    """Pairs of an entry of suites.yaml and a case that it names."""
    eligible: int
    selected: int
    outcomes: dict[str, str]


def faults(
    test: PlannedTest, status: int, happened: Happened | None, narrowed: bool
) -> Iterator[str]:
    """`narrowed` says that the user passed a filter or arguments, which may deselect cases."""
    if happened is None:
        yield f"pytest ended with status {status} before it finished the session."
        return
    outcomes = happened.outcomes
    passed = sum(outcome == "passed" for outcome in outcomes.values())
    deselected = happened.eligible - happened.selected if narrowed else 0
    if status not in (0, _NO_TESTS_COLLECTED):
        yield f"pytest failed with status {status}."
    elif not happened.eligible:
        yield "No case was collected: the file has none, or skips itself as a whole."
    elif not happened.selected:
        yield "The filter selects no case of this file. Name the target that has the case."
    elif not passed:
        yield f"None of the {happened.selected} cases passed: all were skipped, or never ran."
    elif passed < test.cases - deselected:
        yield f"{passed} cases passed, fewer than the {test.cases} recorded in ci/suites.yaml."
    yield from _outdated_entries(test, happened)


def _outdated_entries(test: PlannedTest, happened: Happened) -> Iterator[str]:
    matched = {entry for entry, _ in happened.matched}
    for key in ("excluded_cases", "expected_failures"):
        for entry in sorted(getattr(test, key).keys() - matched):
            yield f"{key} in ci/suites.yaml names {entry}, which no longer exists. Remove it."
    for entry, case in happened.matched:
        if entry in test.expected_failures and happened.outcomes.get(case, "xfailed") != "xfailed":
            yield f"{case} no longer fails as expected_failures in ci/suites.yaml says. Remove it."
