"""Starts and logs subprocesses. No other module starts any."""

from __future__ import annotations

import contextlib
import logging
import os
import re
import shlex
import signal
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from verlforge.core.errors import UserError
from verlforge.core.urls import for_log

_TAIL_LINES = 60
_SECRET_NAME = re.compile(r"[\w-]*(auth|credential|key|passw|secret|token)[\w-]*", re.IGNORECASE)


@dataclass(frozen=True)
class Result:
    """How a command ended. The texts are empty unless they were captured."""

    status: int
    stdout: str
    stderr: str

    def check(self, problem: str, fix: str) -> str:
        """Returns the standard output, or raises with the end of what the command printed."""
        if self.status != 0:
            tail = (self.stdout + self.stderr).splitlines()[-_TAIL_LINES:]
            raise UserError("\n    ".join([f"{problem} (exit status {self.status}):", *tail]), fix)
        return self.stdout


def run(
    command: Sequence[str | Path],
    *,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    capture: bool = True,
    pass_fds: Sequence[int] = (),
    output: IO[bytes] | None = None,
    source: IO[bytes] | None = None,
) -> Result:
    """Runs a command to its end. A program that does not exist gives status 127, as in a shell.

    `output` is a file that gets the standard output, and `source` is the standard input.
    """
    _log(command)
    pipe = subprocess.PIPE if capture else None
    try:
        done = subprocess.run(
            [os.fspath(word) for word in command],
            env=env,
            cwd=cwd,
            stdin=source or (subprocess.DEVNULL if capture else None),
            stdout=output or pipe,
            stderr=pipe,
            encoding="utf-8",
            errors="replace",
            pass_fds=pass_fds,
            check=False,
        )
    except FileNotFoundError as error:
        return Result(127, "", str(error))
    status = done.returncode if done.returncode >= 0 else 128 - done.returncode
    return Result(status, done.stdout or "", done.stderr or "")


def _log(command: Sequence[str | Path]) -> None:
    """Logs a command without its credentials and without the values of its variables."""
    words = [os.fspath(word) for word in command]
    shown = []
    for second_last, last, word in zip(["", "", *words], ["", *words], words):
        name, equals, _ = word.partition("=")
        if second_last == "--setenv" or (last.startswith("--") and _SECRET_NAME.fullmatch(last)):
            shown.append("***")
        elif equals and (name.isupper() or _SECRET_NAME.fullmatch(name)):
            shown.append(f"{name}=***")
        else:
            shown.append(for_log(word))
    logging.getLogger(__name__).info(f"Running {shlex.join(shown)}")


def leave_interrupts_to_children() -> None:
    """Lets Ctrl-C reach only an interactive child, which would inherit SIG_IGN but not this."""
    signal.signal(signal.SIGINT, lambda *_: None)


@contextlib.contextmanager
def background(command: Sequence[str | Path], log: Path) -> Iterator[Callable[[], bool]]:
    """Runs a server until the block ends. Yields a function that says whether it still runs."""
    _log(command)
    with log.open("wb") as output:
        server = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    try:
        yield lambda: server.poll() is None
    finally:
        server.terminate()
        server.wait()
