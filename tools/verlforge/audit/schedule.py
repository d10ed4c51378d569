"""Runs checks at the same time, as far as the machine's cores and memory allow."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from verlforge.audit.finding import Result
from verlforge.audit.subject import Subject
from verlforge.config.audit import Check

Progress = Callable[[str], None]

_LONGEST = ("names", "imports", "smoke", "commands", "import-order", "linking")
"""These start first, so that the short checks fill the gaps at the end."""
_BYTES_PER_CHECK = 4 * 10**9  # A check may have several processes that import torch.
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


@dataclass(frozen=True)
class Outcome:
    results: list[Result]
    seconds: float


def run_checks(
    checks: Mapping[Check, Callable[[Subject], Iterator[Result]]],
    subject: Subject,
    progress: Progress,
) -> dict[Check, Outcome]:
    """Returns the outcomes in the order of `checks`. Threads suffice, since checks mostly wait."""
    outcomes: dict[Check, Outcome] = {}
    lock = threading.Lock()

    def run(name: Check) -> None:
        start = time.monotonic()
        outcome = Outcome(list(checks[name](subject)), time.monotonic() - start)
        with lock:
            outcomes[name] = outcome
            left = [other for other in checks if other not in outcomes]
            waiting = f"; waiting for {', '.join(left)}" * (0 < len(left) <= at_once)
            progress(f"  [{len(outcomes)}/{len(checks)}] {name}: {outcome.seconds:.1f} s{waiting}")

    at_once = max(1, min(len(checks), workers()))
    progress(f"Running the checks, {at_once} at a time")
    order = sorted(checks, key=lambda name: (*_LONGEST, name).index(name))
    with ThreadPoolExecutor(at_once) as pool:
        list(pool.map(run, order))  # After an error, no further check starts.
    return {name: outcomes[name] for name in checks}


def workers() -> int:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limit = _CONTAINER_LIMIT.read_text().strip() if os.access(_CONTAINER_LIMIT, os.R_OK) else ""
    if limit.isdigit():
        memory = min(memory, int(limit))
    return min(len(os.sched_getaffinity(0)), memory // _BYTES_PER_CHECK)
