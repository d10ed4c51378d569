"""Tries this machine's mirror folder before a locked file's own server."""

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


def copy_or_download(
    file: LockedFile, target: Path, settings: HostSettings, download: Download
) -> None:
    """Writes `target` only once its content has the locked hash.

    `download` is called if the mirror lacks the file. It must write and check the path it is given.
    """
    mirror = MirrorFolder.configured(settings.environment)
    # An interrupted build's download may still be running when the next one starts.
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
    """Returns what is wrong, if anything. It copies, as Bazel would change a linked file's mode."""
    if not source.is_file():
        return "the mirror does not have this file"
    shutil.copyfile(source, target)
    return "" if sha256_of(target) == sha256 else "the mirror's copy is damaged"
