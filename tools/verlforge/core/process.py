"""The one place that starts subprocesses."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from verlforge.core.errors import UserError

_TAIL_LINES = 60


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
) -> Result:
    """Runs a command to its end. A program that does not exist gives status 127, as in a shell.

    `output` is a file that gets the standard output.
    """
    pipe = subprocess.PIPE if capture else None
    try:
        done = subprocess.run(
            [os.fspath(word) for word in command],
            env=env,
            cwd=cwd,
            stdin=subprocess.DEVNULL if capture else None,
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


def leave_interrupts_to_children() -> None:
    """For Ctrl-C in an interactive command. Unlike SIG_IGN, a handler is not inherited."""
    signal.signal(signal.SIGINT, lambda *_: None)


@contextlib.contextmanager
def background(command: Sequence[str | Path], log: Path) -> Iterator[Callable[[], bool]]:
    """Runs a server until the block ends. Gives a function that says whether it still runs."""
    with log.open("wb") as output:
        server = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    try:
        yield lambda: server.poll() is None
    finally:
        server.terminate()
        server.wait()
