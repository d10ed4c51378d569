"""Provides Bazel's install base: the folder with its server and its helper programs."""

from __future__ import annotations

import os
import re
import zipfile
from pathlib import Path

from verlforge.download.toolchain.install import once

_BUILD_TIME_RPATH = re.compile(rb"(?<=\0)/[^\0]*_placehold_[^\0]*")
_RPATH = b"$ORIGIN/../lib\0"
# Bazel takes a file for damaged unless its date is at least nine years ahead.
_YEAR_2100 = 4102444800


def install_base(prefix: Path) -> Path:
    """Returns an install base whose helper programs find conda's libraries in `prefix`.

    conda-forge's Bazel 7 comes with one. The helpers of its Bazel 9 look for their libraries on
    the machine that built them, so they are unpacked and pointed at `prefix`. LD_LIBRARY_PATH
    would not do, because Bazel starts them with an action's own environment.
    """
    for key in prefix.glob("share/bazel/install/*/install_base_key"):
        return key.parent
    return once("install-base", [str(prefix)], lambda folder: unpack(prefix, folder)) / "install"


def unpack(prefix: Path, folder: Path) -> None:
    (folder / "lib").symlink_to(prefix / "lib")
    with zipfile.ZipFile(prefix / "bin/bazel-real") as archive:
        archive.extractall(folder / "install")
    for file in filter(Path.is_file, (folder / "install").rglob("*")):
        if file.suffix != ".jar" and (content := file.read_bytes()).startswith(b"\x7fELF"):
            file.write_bytes(_BUILD_TIME_RPATH.sub(lambda m: _RPATH + m[0][len(_RPATH) :], content))
        file.chmod(0o755)
        os.utime(file, (_YEAR_2100, _YEAR_2100))
