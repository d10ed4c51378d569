"""The results, as a table and as JSON."""

import dataclasses
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dev.bench.measure import Figures

FORMAT = 1
OURS, PIP, FAST = "verlforge", "BuildKit with pip", "the fast Dockerfile"


@dataclass(frozen=True)
class Row:
    work: str
    method: str
    figures: Mapping[str, Figures]
    """By contender."""
    ratio: float | None
    """The one that the target is about. None if the peers were left out."""
    target: str
    met: bool | None
    ratio_to_fast_peer: float | None


def ratio(figures: Mapping[str, Figures], other: str, unit: str = "seconds") -> float | None:
    """How many times as much as verlforge the other took."""
    if other not in figures:
        return None
    return round(figures[other][unit] / max(figures[OURS][unit], 0.1), 2)


def at_least(value: float | None, target: float) -> bool | None:
    return None if value is None else value >= target


def to_json(rows: Sequence[Row]) -> dict[str, Any]:
    return {"format": FORMAT, "machine": _machine(), "rows": list(map(dataclasses.asdict, rows))}


def lines(rows: Sequence[Row]) -> Iterator[str]:
    yield "| Work | verlforge | Ratio | Target | Met | The fast Dockerfile over verlforge |"
    yield "|---|---|---|---|---|---|"
    for row in rows:
        ours = "{seconds:g} s, {cpu_seconds:g} CPU-s".format(**row.figures[OURS])
        met = {True: "yes", False: "NO", None: "not run"}[row.met]
        cells = [row.work, ours, _times(row.ratio), row.target, met, _times(row.ratio_to_fast_peer)]
        yield f"| {' | '.join(cells)} |"
    yield f"\nOne run each, on {_machine()}."
    for row in rows:
        yield f"\n{row.work}: {row.method}"
        for contender, figures in row.figures.items():
            yield f"  {contender}: " + ", ".join(f"{k} {v:g}" for k, v in figures.items())


def _times(value: float | None) -> str:
    return "-" if value is None else f"{value:g}x"


def _machine() -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return f"{len(os.sched_getaffinity(0))} cores ({''.join(models[:1])}), {memory:.0f} GiB"
