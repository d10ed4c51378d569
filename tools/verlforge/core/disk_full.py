"""Recognises a full disk in the words of another program, such as apt, uv or git."""

from __future__ import annotations

import contextlib
import errno
import os
from collections.abc import Iterator

from verlforge.core.errors import UserError, explained


@contextlib.contextmanager
def full_disk_explained() -> Iterator[None]:
    """Replaces the fix that the caller had in mind, since nothing that the user wrote is wrong."""
    try:
        yield
    except UserError as error:
        for code in (errno.ENOSPC, errno.EDQUOT):
            if os.strerror(code).lower() in error.problem.lower():
                with explained():
                    raise _FullDiskError(code, error.problem) from error
        raise


class _FullDiskError(OSError):
    def __str__(self) -> str:
        return str(self.strerror)
