"""Checks run at the same time, and the result does not depend on which ends first."""

import threading

import pytest

from verlforge.audit import schedule
from verlforge.audit.finding import Note
from verlforge.core.errors import UserError


def test_two_checks_overlap_and_keep_their_order(monkeypatch):
    monkeypatch.setattr(schedule, "workers", lambda: 2)
    lines, ended = [], threading.Event()

    def first(_):
        assert ended.wait(60)
        yield Note("imports", "", "first")

    def progress(line):
        lines.append(line)
        if "leaks:" in line:
            ended.set()

    outcomes = schedule.run_checks({"imports": first, "leaks": lambda _: iter([])}, None, progress)
    assert [(name, len(o.results)) for name, o in outcomes.items()] == [
        ("imports", 1),
        ("leaks", 0),
    ]
    assert "[1/2] leaks" in lines[1] and lines[1].endswith("waiting for imports")


def test_a_checks_error_reaches_the_caller():
    def broken(_):
        raise UserError("it broke.", "repair it.")

    with pytest.raises(UserError, match="it broke"):
        schedule.run_checks({"leaks": broken}, None, print)


def test_a_small_container_runs_one_check_at_a_time(monkeypatch, tmp_path, capsys):
    (limit := tmp_path / "memory.max").write_text("2000000000\n")
    monkeypatch.setattr(schedule, "_CONTAINER_LIMIT", limit)
    schedule.run_checks(dict.fromkeys(["leaks", "budget"], lambda _: iter([])), None, print)
    assert "1 at a time" in capsys.readouterr().out
