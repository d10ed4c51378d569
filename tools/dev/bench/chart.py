"""The README's chart: each row's ratio to the tuned peer, on a logarithmic scale."""

import math
from html import escape

from dev.bench.report import Document
from dev.bench.table import number

_WIDTH, _LEFT, _RIGHT, _TOP, _STEP = 760, 290, 690, 56, 24
# These can be read on white and on black. A page's theme does not reach into an image.
_TEXT, _AHEAD, _BEHIND, _TARGET = "#768390", "#3b82d6", "#d9772b", "#768390"


def chart(document: Document) -> str:
    rows = [row for row in document["rows"] if row["ratio_to_fast_peer"]]
    values = [row[key] or 1 for row in rows for key in ("ratio_to_fast_peer", "fast_peer_target")]
    low = math.floor(math.log2(min([0.5, *values])))
    high = math.ceil(math.log2(max([2, *values])))
    bottom = _TOP + _STEP * len(rows)

    def x(value: float) -> int:
        return round(_LEFT + (_RIGHT - _LEFT) * (math.log2(value) - low) / (high - low))

    parts = [
        _text(8, 20, "How many times as fast as a tuned Dockerfile", size=15),
        _marker(13, 37),
        _text(24, 41, "is the target. Further right is better."),
    ]
    for power in range(low, high + 1):
        at, opacity = x(2**power), 0.25 if power else 1
        line = f'd="M{at} {_TOP}V{bottom}" stroke="{_TEXT}" stroke-opacity="{opacity}"'
        label = f"1/{2**-power}" if power < 0 else f"{2**power}x"
        parts += [f"<path {line}/>", _text(at, bottom + 16, label, "middle")]
    for index, row in enumerate(rows):
        y, found = _TOP + _STEP * index + _STEP // 2, row["ratio_to_fast_peer"]
        start, end = sorted([x(1), x(found)])
        width, fill = max(end - start, 1), _AHEAD if found >= 1 else _BEHIND
        parts += [
            _text(_LEFT - 12, y + 4, row["work"] + " (CPU)" * (row["unit"] != "seconds"), "end"),
            f'<rect x="{start}" y="{y - 5}" width="{width}" height="12" fill="{fill}"/>',
            _text(_WIDTH - 8, y + 4, f"{number(found)}x", "end"),
        ]
        if row["fast_peer_target"]:
            parts.append(_marker(x(row["fast_peer_target"]), y - 6))
    size = f'width="{_WIDTH}" height="{bottom + 26}" viewBox="0 0 {_WIDTH} {bottom + 26}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif">'
    return "\n".join([head, *parts, "</svg>", ""])


def _text(x: int, y: int, text: str, anchor: str = "start", size: int = 13) -> str:
    style = f'fill="{_TEXT}" font-size="{size}" text-anchor="{anchor}"'
    return f'<text x="{x}" y="{y}" {style}>{escape(text)}</text>'


def _marker(x: int, y: int) -> str:
    return f'<path d="M{x - 5} {y - 5}h10l-5 9z" fill="{_TARGET}"/>'
