import io
import json

import pytest

from verlforge.core.errors import UserError, report
from verlforge.core.worker import run_worker


def work(arguments):
    report(f"warning: {arguments[0]}")
    if arguments[0] == "bad":
        raise UserError("it is bad.", "correct it.")


def test_a_worker_answers_each_request_with_its_own_messages(monkeypatch, capsys):
    requests = [{"arguments": [word]} for word in ("bad", "good")]
    monkeypatch.setattr("sys.argv", ["program", "--persistent_worker"])
    monkeypatch.setattr("sys.stdin", io.StringIO("\n".join(map(json.dumps, requests))))
    with pytest.raises(SystemExit):
        run_worker(work)
    answers = map(json.loads, capsys.readouterr().out.splitlines())
    assert [(answer["exitCode"], answer["output"]) for answer in answers] == [
        (1, "warning: bad\nerror: it is bad.\nFix: correct it.\n"),
        (0, "warning: good\n"),
    ]
