"""Runs short calls of installed packages, to find what imports and then fails at its first use."""

import difflib
from collections.abc import Iterator
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion

from verlforge.audit.blame import frames_in_packages, versions_fix
from verlforge.audit.event_loop import check_event_loops
from verlforge.audit.finding import IMAGE, Finding, Note, Result, some
from verlforge.audit.jobs import AS_A_USER, Job, Outcome, run_jobs
from verlforge.audit.python import Python
from verlforge.audit.subject import Subject
from verlforge.config.audit import SmokeCall
from verlforge.config.yaml_file import Format, Model, load_yaml

_SHIPPED = Path(__file__).with_name("smoke_calls.yaml")
_SETTING = "audit.smoke_calls"
_EVENT_LOOP = "event-loop"
"""This call needs a search of the packages' code first, so it is not in the file."""
_TORCH = ("torch", "torch._dynamo")  # Most users of torch import both, which takes seconds.
_OTHER_INTERFACE = frozenset({"AttributeError", "ImportError", "TypeError"})


class _File(Model):
    format: Format
    smoke_calls: list[SmokeCall]


def shipped_calls() -> list[SmokeCall]:
    return load_yaml(_SHIPPED, _File, "docs/audit.md").smoke_calls


def check_smoke(subject: Subject) -> Iterator[Result]:
    if not (python := subject.python):
        return
    own, shipped = subject.settings.smoke_calls, shipped_calls()
    known = {_EVENT_LOOP, *(call.name for call in [*shipped, *own] if not call.skip)}
    calls = {call.name: call for call in [*shipped, *own]}
    if _EVENT_LOOP not in calls:
        yield from check_event_loops(subject, python)
    due = []
    for call in calls.values():
        if call.name not in known:
            close = difflib.get_close_matches(call.name, known, n=1) or sorted(known)
            cause = f"it skips '{call.name}', and there is no such call"
            yield Finding(
                "smoke", IMAGE, _SETTING, cause, f"remove that entry, or name {' or '.join(close)}."
            )
        elif call.skip:
            yield Note("smoke", "", f"the call {call.name}, which the settings skip")
        elif not (absent := [text for text in call.packages if not _has(python, text)]):
            due.append(call)
        elif call in own:
            yield Note("smoke", "", f"the call {call.name}, because the image lacks {some(absent)}")
    jobs = [Job(c.code, c.seconds, () if c in own else _first(c), proxy=True) for c in due]
    outcomes = run_jobs(subject.image, python.executable, jobs, AS_A_USER)
    for call, outcome in zip(due, outcomes, strict=True):
        if outcome.error and not outcome.exited_well:
            yield _judge(subject, python, call, outcome, is_own=call in own)


def _names(call: SmokeCall) -> list[str]:
    requirements = map(Requirement, call.packages)
    return [canonicalize_name(requirement.name) for requirement in requirements]


def _first(call: SmokeCall) -> tuple[str, ...]:
    return _TORCH if {"torch", "transformers"} & set(_names(call)) else ()


def _has(python: Python, text: str) -> bool:
    requirement = Requirement(text)
    found = python.installed.get(canonicalize_name(requirement.name))
    try:
        return bool(found and requirement.specifier.contains(found.version, prereleases=True))
    except InvalidVersion:
        return not requirement.specifier


def _judge(
    subject: Subject, python: Python, call: SmokeCall, outcome: Outcome, *, is_own: bool
) -> Result:
    names, frames = _names(call), frames_in_packages(subject, outcome)
    package, file = (names[0], python.installed[names[0]].info) if names else (IMAGE, _SETTING)
    file = frames[-1][1] if frames else file
    if outcome.needs_gpu:
        return Note("smoke", package, f"the call {call.name}, which needs a GPU or its driver")
    if outcome.timed_out or "TimeoutError" in outcome.kinds:
        how = f"did not end in {call.seconds} s" if outcome.timed_out else outcome.message
        fix = "run the audit again on an idle machine. If it stays, try the call in a container."
        return Finding("smoke", package, file, f"the call {call.name}: {how}", fix, doubtful=True)
    cause = f"the call {call.name} fails: {outcome.message}"
    fix = versions_fix(subject, outcome, names)
    if outcome.needs_network:
        cause = f"the call {call.name} fails with no network, as it downloads from "
        cause += f"{some(outcome.downloads)}: {outcome.message}"
        fix = "put what it downloads into the image, if the image must work offline."
    # A release that we have not seen may have renamed what our call uses.
    is_outdated = not frames and bool(_OTHER_INTERFACE & set(outcome.kinds))
    doubtful = not is_own and (outcome.blames_sandbox or is_outdated)
    return Finding("smoke", package, file, cause, call.fix or fix, doubtful)
