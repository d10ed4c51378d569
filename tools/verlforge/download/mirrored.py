"""Tries this machine's mirror folder before the place that a locked file came from."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from verlforge.core.errors import UserError
from verlforge.core.files import sha256_of
from verlforge.core.host.settings import HostSettings
from verlforge.core.lockfile import LockedFile
from verlforge.core.mirror_folder import MirrorFolder

Download = Callable[[Path], None]


def fetch_into(file: LockedFile, target: Path, settings: HostSettings, download: Download) -> None:
    """Writes `target` only once its content has the locked hash.

    `download` is for a file that the mirror lacks. It fills and checks the path that it is given.
    """
    mirror = MirrorFolder.configured(settings.environment)
    # An interrupted build's fetch may still be at work when the next one starts.
    partial = target.with_name(f"{target.name}.{os.getpid()}.partial")
    try:
        if not mirror:
            download(partial)
        elif fault := _copy(mirror.file(file.sha256), partial, file.sha256):
            try:
                download(partial)
            except UserError as error:
                raise UserError(
                    f"{error.problem}\n    {mirror.file(file.sha256)}: {fault}",
                    f"run //tools:mirror again for {mirror.path}, on a machine that reaches the "
                    f"file. Or {error.fix}",
                ) from error
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _copy(source: Path, target: Path, sha256: str) -> str:
    """Returns what is wrong, if anything. A link would let Bazel change the mirror's modes."""
    if not source.is_file():
        return "the mirror does not have this file"
    shutil.copyfile(source, target)
    return "" if sha256_of(target) == sha256 else "the mirror's copy is damaged"
