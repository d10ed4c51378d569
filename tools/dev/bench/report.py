"""The results, and their JSON."""

import dataclasses
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dev.bench.measure import Figures, cores, memory_gb

FORMAT = 1
OURS, PIP, FAST = "verlforge", "BuildKit with pip", "the fast Dockerfile"
Document = dict[str, Any]


@dataclass(frozen=True)
class Row:
    work: str
    method: str
    figures: Mapping[str, Figures]
    """By contender. Each figure is a median."""
    ratio: float | None
    """The one that the target is about. None if the peers were left out."""
    target: str
    met: bool | None
    ratio_to_fast_peer: float | None
    """How many times as much as verlforge the tuned peer took."""
    fast_peer_target: float | None = None
    """The least `ratio_to_fast_peer` that meets the target."""
    result: str = ""
    """What was found beside that ratio, in words."""
    unit: str = "seconds"
    """The figure that the ratios compare."""
    details: Mapping[str, Any] = field(default_factory=dict)


def ratio(figures: Mapping[str, Figures], other: str, unit: str = "seconds") -> float | None:
    """How many times as much as verlforge the other took."""
    if other not in figures:
        return None
    return float(f"{figures[other][unit] / max(figures[OURS][unit], 0.001):.3g}")


def at_least(value: float | None, target: float) -> bool | None:
    return None if value is None else value >= target


def all_met(*verdicts: bool | None) -> bool | None:
    return False if False in verdicts else None if None in verdicts else True


def against_fast_peer(
    work: str, method: str, figures: Mapping[str, Figures], target: float | None
) -> Row:
    """Gives the row whose target, if it has one, is to be so many times as fast."""
    found = ratio(figures, FAST)
    if target is None:
        return Row(work, method, figures, found, "", None, found)
    text = f"{target:g}x the tuned peer"
    return Row(work, method, figures, found, text, at_least(found, target), found, target)


def to_json(rows: Iterable[Row], peer_tools: str = "") -> Document:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "format": FORMAT,
        "machine": f"{cores()} cores ({''.join(models[:1])}), {memory_gb():.0f} GiB",
        "peer_tools": peer_tools,
        "rows": list(map(dataclasses.asdict, rows)),
    }
