"""Runs pieces of Python code in the sandbox, each in a process of its own and with a time limit."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from verlforge.audit.image import WORK, Image
from verlforge.audit.python import NEEDS_DRIVER

_PROBE = Path(__file__).with_name("jobs_probe.py")
_MOST_AT_ONCE = 8  # Each may take a gigabyte.
_FIRST_IMPORTS_S = 300
_LONGEST_MESSAGE = 300
_NO_GPU = re.compile(
    r"Failed to infer device type|not compiled with CUDA|CUDA is not available|NVMLError"
    r"|cudaErrorInsufficientDriver|hipErrorNoDevice|No accelerator"
)
_FAULTS_OF_CODE = frozenset({"AttributeError", "ImportError", "NameError", "TypeError"})
_COMPLAINTS = frozenset({"AssertionError", "RuntimeError", "ValueError"})
_ABOUT_GPUS = re.compile(r"(?i)cuda|gpu|rocm|\bhip|device")
_CONFINED = re.compile("Read-only file system|uid not found|is unreachable|in name resolution")
AS_A_USER = {"USER": "user", "LOGNAME": "user", "OMP_NUM_THREADS": "1"}
"""Variables for checks other than `imports`, which alone reports what an unknown user breaks."""


@dataclass(frozen=True)
class Job:
    code: str
    seconds: float
    first: tuple[str, ...] = ()
    """Modules to import before it. Jobs that list the same ones share that work."""
    watch: tuple[str, ...] = ()
    """File names of libraries. The outcome lists the symbols that the job takes from them."""
    proxy: bool = False
    """Whether it gets an HTTP proxy, which refuses each request and fills `downloads`."""


@dataclass(frozen=True)
class Outcome:
    error: str = ""
    """It is empty if the code ran to its end."""
    kinds: Sequence[str] = ()
    """The exception's class and its bases."""
    causes: str = ""
    frames: Sequence[str] = ()
    handled: Sequence[str] = ()
    """The files of the classes that the failing function worked with."""
    missing: str = ""
    """A module that was not found, even if the code then raised another error."""
    timed_out: bool = False
    exited_well: bool = False
    stage: str = ""
    """What the code last assigned to `audit_stage`."""
    downloads: Sequence[str] = ()
    """The hosts that it tried to reach."""
    libraries: Sequence[str] = ()
    made_global: Sequence[str] = ()
    """The libraries whose symbols now serve every library that is loaded later."""
    bindings: Sequence[Sequence[str]] = ()
    """Each has the library that uses a symbol, the library that gave it, and the symbol."""

    @property
    def message(self) -> str:
        return " ".join(self.error.split())[:_LONGEST_MESSAGE]

    @property
    def needs_gpu(self) -> bool:
        return bool(NEEDS_DRIVER.search(self.causes) or _NO_GPU.search(self.error + self.causes))

    @property
    def needs_network(self) -> bool:
        """Code may go on after a refused download, and then fail for another cause."""
        return bool(self.downloads) and not _FAULTS_OF_CODE.intersection(self.kinds)

    @property
    def blames_sandbox(self) -> bool:
        """Whether a container with a GPU, a network, a writable root or more memory may pass."""
        wants_gpu = _COMPLAINTS.intersection(self.kinds) and _ABOUT_GPUS.search(self.error)
        is_confined = _CONFINED.search(self.causes) or "SIGKILL" in self.error
        return bool(self.needs_network or wants_gpu or is_confined)


def run_jobs(
    image: Image, program: str, jobs: Sequence[Job], env: Mapping[str, str] | None = None
) -> list[Outcome]:
    """Returns an outcome for each job. `env` has further variables."""
    groups: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for number, job in enumerate(jobs):
        groups[job.first].append(number)
    at_once = min(len(os.sched_getaffinity(0)), _MOST_AT_ONCE)

    def run(numbers: list[int]) -> list[tuple[int, Outcome]]:
        outcomes = _run_group(image, program, [jobs[n] for n in numbers], env or {}, at_once)
        return list(zip(numbers, outcomes, strict=True))

    with ThreadPoolExecutor(at_once) as pool:
        found = dict(pair for pairs in pool.map(run, groups.values()) for pair in pairs)
    return [found[number] for number in range(len(jobs))]


def _run_group(
    image: Image, program: str, jobs: Sequence[Job], env: Mapping[str, str], at_once: int
) -> list[Outcome]:
    request = {"first": jobs[0].first, "jobs": list(map(vars, jobs)), "at_once": at_once}
    given = {"probe.py": _PROBE.read_text(), "request.json": json.dumps(request)}
    variables = "".join(f'export {name}="${{{name}-{value}}}"; ' for name, value in env.items())
    # The output goes to a file, because a process that a job started could block a pipe.
    script = f'{variables}exec "$0" {WORK}/probe.py {WORK} > {WORK}/log 2>&1'
    seconds = _FIRST_IMPORTS_S + sum(job.seconds for job in jobs)
    result, read = image.run(["/bin/sh", "-c", script, program], given, seconds)
    answers = {a.pop("number"): a for a in map(json.loads, read("answers").splitlines())}
    if not answers and jobs[0].first:  # Those imports killed Python. Each job shows if it cares.
        alone = [replace(job, first=()) for job in jobs]
        return _run_group(image, program, alone, env, at_once)
    said = read("log").strip()
    lost = Outcome(f"Python exits with status {result.status}: {said[-200:]}", causes=said)
    return [Outcome(**answers[n]) if n in answers else lost for n in range(len(jobs))]


def logging_loader(topics: str) -> dict[str, str]:
    """Returns the variables that fill `made_global` ("scopes") or `bindings` ("bindings")."""
    return {"LD_DEBUG": topics, "LD_DEBUG_OUTPUT": f"{WORK}/loader"}
