"""Refuses folders in which Bazel cannot work, since its own errors do not say why."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from verlforge.core import process
from verlforge.core.errors import UserError
from verlforge.core.host.settings import cache_dir

_WORKSPACE_FILES = ("WORKSPACE", "WORKSPACE.bazel", "MODULE.bazel")


def check_paths(working_directory: Path, environ: Mapping[str, str]) -> None:
    """Bazel 7 reads a path that is not ASCII only through a locale that most machines lack."""
    cache = cache_dir(environ)
    fixes = {
        cache: "set VERLFORGE_CACHE to a folder whose path is plain ASCII."
        if environ.get("HOME", "").isascii()
        else "set HOME, under which Bazel keeps its files, to a folder whose path is plain ASCII."
    }
    for folder in (working_directory, *working_directory.parents):
        if any((folder / name).is_file() for name in _WORKSPACE_FILES):
            fixes[folder] = "move it to a path that is plain ASCII. A symbolic link is not enough."
            break
    for folder, fix in fixes.items():
        letters = [letter for letter in str(folder.resolve()) if not letter.isascii()]
        if letters and "en_US.iso88591" not in process.run(["locale", "-a"]).stdout.split():
            raise UserError(
                f"Bazel cannot use {folder.resolve()}, because its path has '{letters[0]}'.", fix
            )
