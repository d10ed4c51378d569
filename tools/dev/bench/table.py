"""The results as Markdown, from their JSON."""

from collections.abc import Iterator, Mapping
from typing import Any

from dev.bench.measure import FLOOR, Figures
from dev.bench.report import FAST, OURS, Document

_UNITS = {"seconds": "s", "cpu_seconds": "CPU-s"}


def table(document: Document) -> str:
    """Gives what docs/performance.md holds."""
    lines = [
        "| Work | verlforge | Tuned peer | Floor | Peer ÷ verlforge | Also | Target | Met |",
        "|---|---|---|---|---|---|---|---|",
        *map(_line, document["rows"]),
        "",
        "Each time is the median and the range of three runs, or one run where it has no range.",
        f"The machine has {document['machine']}.",
    ]
    if document["peer_tools"]:
        lines.append(f"The peers ran on {document['peer_tools']}.")
    for row in document["rows"]:
        if schedule := row["details"].get("simulated_schedule"):
            lines += ["", *_schedule(schedule)]
    return "\n".join([*lines, ""])


def methods(document: Document) -> Iterator[str]:
    for row in document["rows"]:
        yield f"\n{row['work']}: {row['method']}"
        for contender, figures in row["figures"].items():
            yield f"  {contender}: " + ", ".join(f"{k} {v:g}" for k, v in figures.items())


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _line(row: Mapping[str, Any]) -> str:
    times = [_time(row["figures"].get(name), row["unit"]) for name in (OURS, FAST, FLOOR)]
    found = row["ratio_to_fast_peer"]
    met = {True: "yes", False: "NO", None: "not run"}[row["met"]] if row["target"] else ""
    cells = [row["work"], *times, found and f"{number(found)}x", row["result"], row["target"], met]
    return f"| {' | '.join(cell or '-' for cell in cells)} |"


def _time(figures: Figures | None, unit: str) -> str:
    if not figures:
        return ""
    spread = f" ({number(figures[f'{unit}_min'])} to {number(figures[f'{unit}_max'])})"
    return f"{number(figures[unit])} {_UNITS[unit]}" + spread * (figures["runs"] > 1)


def _schedule(schedule: Mapping[str, Any]) -> Iterator[str]:
    seconds, real = schedule["seconds_by_workers"], schedule["real"]
    yield f"| Workers | {' | '.join(seconds)} |"
    yield "|---" * (len(seconds) + 1) + "|"
    cells = " | ".join(f"{number(value)} s" for value in seconds.values())
    yield f"| Cold compile, **simulated** | {cells} |"
    yield ""
    yield (
        f"With {real['workers']} workers the real build took {number(real['seconds'])} s, and the "
        f"simulation gives {number(real['simulated_seconds'])} s."
    )
