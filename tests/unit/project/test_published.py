"""The published table and chart are those of the published results."""

import json
from pathlib import Path

from dev.bench.chart import chart
from dev.bench.table import table

FIX = "run //tools:bench -- --saved docs/performance.json --chart docs/performance.svg"


def test_the_table_and_the_chart_match_the_results():
    results = json.loads(Path("docs/performance.json").read_bytes())
    assert table(results) in Path("docs/performance.md").read_text("utf-8"), FIX
    assert chart(results) == Path("docs/performance.svg").read_text("utf-8"), FIX
