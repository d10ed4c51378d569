"""Time, CPU and memory of a piece of work. The machine must be idle otherwise."""

import contextlib
import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

Figures = dict[str, float]
_SAMPLE_S = 0.05


def measured(work: Callable[[], object]) -> Figures:
    """Measures the whole machine's CPU time, since daemons do much of each contender's work."""
    os.sync()  # Earlier writes must not slow this one down.
    began, busy = time.monotonic(), _busy_s()
    work()
    return {
        "seconds": round(time.monotonic() - began, 1),
        "cpu_seconds": round(_busy_s() - busy, 1),
    }


def _busy_s() -> float:
    user, nice, system, _, _, irq, softirq = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + irq + softirq) / os.sysconf("SC_CLK_TCK")


@contextlib.contextmanager
def watching_memory(output_base: Path) -> Iterator[Figures]:
    """Fills in the largest resident size of any action of the Bazel with that output base."""
    figures, done = {"action_mb": 0.0}, threading.Event()

    def sample() -> None:
        while not done.wait(_SAMPLE_S):
            figures["action_mb"] = max(figures["action_mb"], 0, *_action_peaks_mb(output_base))

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield figures
    finally:
        done.set()
        sampler.join()


def _action_peaks_mb(output_base: Path) -> Iterator[int]:
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            is_action = b"_program/python" in (folder / "cmdline").read_bytes()
            if is_action and (folder / "cwd").readlink().is_relative_to(output_base.resolve()):
                peaks = re.findall(r"VmHWM:\s*(\d+) kB", (folder / "status").read_text())
                yield from (int(peak) // 1024 for peak in peaks)
