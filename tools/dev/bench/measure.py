"""Time, CPU and memory of a piece of work. The machine must be idle otherwise."""

import contextlib
import os
import re
import statistics
import threading
import time
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from pathlib import Path

from verlforge.core.errors import report

Figures = dict[str, float]
Run = Callable[[int], Figures]
"""Times one contender once. It is given the number of the round, from 0."""
ROUNDS, FLOOR = 3, "floor"
_LONG_FLOOR_S = 20
_SAMPLE_S = 0.05


def cores() -> int:
    return len(os.sched_getaffinity(0))


def memory_gb() -> float:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30


def measured(work: Callable[[], object]) -> Figures:
    """Measures the whole machine's CPU time, since daemons do much of each contender's work."""
    os.sync()  # Earlier writes must not slow this one down.
    busy, began = _busy_s(), time.monotonic()
    work()
    return {
        "seconds": round(time.monotonic() - began, 4),
        "cpu_seconds": round(_busy_s() - busy, 2),
    }


class Rounds:
    """Runs the contenders in turn, and reverses their order in every other round."""

    def __init__(self, work: str, contenders: Mapping[str, Run], long_s: float = 300) -> None:
        self._long_s = long_s
        self._work, self._contenders, self._round = work, contenders, 0
        self._runs: dict[str, list[Figures]] = {name: [] for name in contenders}

    def until(self, rounds: int = ROUNDS) -> dict[str, Figures]:
        """Gives each contender's summary so far. One whose first run was long runs only once."""
        for number in range(self._round, rounds):
            for name in list(self._contenders)[:: -1 if number % 2 else 1]:
                runs = self._runs[name]
                long_s = _LONG_FLOOR_S if name == FLOOR else self._long_s
                if not runs or runs[0]["seconds"] < long_s:
                    runs.append(self._contenders[name](number))
                    announce(f"{self._work}; {name}, run {number + 1}", runs[-1])
        self._round = rounds
        return {name: summary(runs) for name, runs in self._runs.items()}


def announce(title: str, figures: Figures) -> None:
    shown = ", ".join(f"{key} {value:g}" for key, value in figures.items())
    report(f"{time.strftime('%H:%M:%S')} {title}: {shown}")


def summary(runs: Sequence[Figures]) -> Figures:
    """Gives the median of each figure, and the range of the times."""
    found = {key: statistics.median(run[key] for run in runs) for key in runs[0]}
    for key in ("seconds", "cpu_seconds"):
        values = [run[key] for run in runs]
        found |= {f"{key}_min": min(values), f"{key}_max": max(values)}
    return found | {"runs": len(runs)}


def _busy_s() -> float:
    user, nice, system, _, _, irq, softirq = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + irq + softirq) / os.sysconf("SC_CLK_TCK")


@contextlib.contextmanager
def cpu_timeline() -> Iterator[Callable[[float], float]]:
    """Yields a function that gives the CPU time from the block's start to a time of day."""
    samples = [(time.time(), _busy_s())]

    def until(moment: float) -> float:
        first = samples[0][1]
        return round(max((busy for at, busy in samples if at <= moment), default=first) - first, 2)

    with _sampling(lambda: samples.append((time.time(), _busy_s()))):
        yield until


@contextlib.contextmanager
def watching_memory(output_base: Path) -> Iterator[Figures]:
    """Fills in the largest resident size of any action of the Bazel with that output base."""
    figures = {"action_mb": 0.0}
    # Reading every process again and again would slow down the build that is being timed.
    others = {pid for pid in os.listdir("/proc") if not _is_action(pid, output_base)}

    def sample() -> None:
        figures["action_mb"] = max(figures["action_mb"], 0, *action_peaks_mb(output_base, others))

    with _sampling(sample):
        yield figures


def action_peaks_mb(output_base: Path, left_out: Container[str] = ()) -> Iterator[int]:
    for pid in os.listdir("/proc"):
        with contextlib.suppress(OSError):
            if pid not in left_out and _is_action(pid, output_base):
                status = Path("/proc", pid, "status").read_text()
                yield from (int(kb) // 1024 for kb in re.findall(r"VmHWM:\s*(\d+) kB", status))


def _is_action(pid: str, output_base: Path) -> bool:
    try:
        is_ours = b"_program/python" in Path("/proc", pid, "cmdline").read_bytes()
        return is_ours and Path("/proc", pid, "cwd").readlink().is_relative_to(
            output_base.resolve()
        )
    except OSError:
        return False


@contextlib.contextmanager
def _sampling(sample: Callable[[], None]) -> Iterator[None]:
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(_SAMPLE_S):
            sample()

    sampler = threading.Thread(target=repeat)
    sampler.start()
    try:
        yield
    finally:
        done.set()
        sampler.join()
