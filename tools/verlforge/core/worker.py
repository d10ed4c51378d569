"""Lets a program be a persistent worker, since starting Python costs more than most actions.

The program takes its arguments as the lines of @FILE, or speaks the JSON form of Bazel's protocol.
"""

import contextlib
import io
import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn, get_type_hints

from verlforge.core.action import read_spec
from verlforge.core.errors import UserError, explained, report, run_main


def run_worker(work: Callable[[Sequence[str]], None]) -> NoReturn:
    def main() -> None:
        if sys.argv[1] == "--persistent_worker":
            _serve(work)
        else:
            work(Path(sys.argv[1].removeprefix("@")).read_text(encoding="utf-8").splitlines())

    run_main(main)


def run_steps(**steps: Callable[[Any], None]) -> NoReturn:
    """Does what `run_action` does. The arguments are STEP and SPEC_FILE."""

    def work(arguments: Sequence[str]) -> None:
        step = steps[arguments[0]]
        step(read_spec(get_type_hints(step)["spec"], Path(arguments[1])))

    run_worker(work)


def _serve(work: Callable[[Sequence[str]], None]) -> None:
    for line in sys.stdin:
        request, status = json.loads(line), 0
        with contextlib.redirect_stderr(io.StringIO()) as output:
            try:
                with explained():
                    work(request["arguments"])
            except UserError as error:
                report(f"error: {error}")
                status = 1
        response = {"exitCode": status, "output": output.getvalue()}
        print(json.dumps({**response, "requestId": request.get("requestId", 0)}), flush=True)
