"""Failures that the user can mend, reported without a traceback."""

from __future__ import annotations

import contextlib
import errno
import os
import sys
from collections.abc import Callable, Iterator
from typing import NoReturn


class UserError(Exception):
    """Says what is wrong and where, then what to do about it."""

    def __init__(self, problem: str, fix: str) -> None:
        super().__init__(f"{problem}\nFix: {fix}")
        self.problem = problem
        self.fix = fix


def report(message: str) -> None:
    """Tells of progress, or of a failure that does not end the program. One write per line."""
    sys.stderr.write(f"{message}\n")


@contextlib.contextmanager
def explained() -> Iterator[None]:
    """Turns the system's errors that a user can mend into a UserError."""
    try:
        yield
    except OSError as error:
        if fix := _OS_FIXES.get(error.errno or 0):
            raise UserError(str(error), fix) from error
        raise


def run_main(main: Callable[[], int | None]) -> NoReturn:
    """Runs a program and exits with its status."""
    try:
        with explained():
            sys.exit(main())
    except UserError as error:
        sys.exit(f"error: {error}")
    except BrokenPipeError:  # As in `| head`. Python would complain again when it flushes.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except KeyboardInterrupt:
        sys.exit(130)


_OS_FIXES = {
    errno.ENOSPC: "free some space with //tools:disk, or move VERLFORGE_CACHE to a larger disk.",
    errno.EDQUOT: "free some of your quota, or set VERLFORGE_CACHE to a folder on another disk.",
    errno.EACCES: "give your user access to that path. VERLFORGE_CACHE moves the cache folder.",
    errno.EROFS: "use a writable disk. VERLFORGE_CACHE moves the cache folder.",
}
