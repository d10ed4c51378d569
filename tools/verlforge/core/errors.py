"""Failures that the user can fix, which are reported without a traceback."""

from __future__ import annotations

import contextlib
import errno
import os
import sys
from collections.abc import Callable, Iterator
from typing import NoReturn


class UserError(Exception):
    """An error that says what is wrong and where, and then how to fix it."""

    def __init__(self, problem: str, fix: str) -> None:
        super().__init__(f"{problem}\nFix: {fix}")
        self.problem = problem
        self.fix = fix


def report(message: str) -> None:
    """Prints progress or a warning in one write, so that the lines of threads do not mix."""
    sys.stderr.write(f"{message}\n")


@contextlib.contextmanager
def explained() -> Iterator[None]:
    """Turns an OSError that the user can fix, such as a full disk, into a UserError."""
    try:
        yield
    except OSError as error:
        if fix := _OS_FIXES.get(error.errno or 0):
            raise UserError(str(error), fix) from error
        raise


def run_main(main: Callable[[], int | None], error_status: int = 1) -> NoReturn:
    """Runs a program and exits with its status, or with `error_status` after a UserError."""
    try:
        with explained():
            sys.exit(main())
    except UserError as error:
        report(f"error: {error}")
        sys.exit(error_status)
    except BrokenPipeError:  # The reader, such as `head`, is gone. Python must not flush again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except KeyboardInterrupt:
        sys.exit(130)


_OS_FIXES = {
    errno.ENOSPC: "run `tools/bazel run //tools:disk -- --free`, or move VERLFORGE_CACHE.",
    errno.EDQUOT: "free some of your quota, or set VERLFORGE_CACHE to a folder on another disk.",
    errno.EACCES: "give your user access to that path. VERLFORGE_CACHE moves the cache folder.",
    errno.EROFS: "use a writable disk. VERLFORGE_CACHE moves the cache folder.",
}
