"""Runs uv for an image's Python and platform."""

import dataclasses
import os
import re
import sys
from pathlib import Path

from packaging import tags
from packaging.utils import parse_wheel_filename
from packaging.version import Version
from uv import find_uv_bin

from verlforge.core import process
from verlforge.lock.context import LockContext
from verlforge.lock.indexes import PythonIndexes

NO_SOLUTION = "No solution found"
_NEWEST_GLIBC_KNOWN_TO_UV = 40
_OLD_PLATFORM_NAMES = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}


class Uv:
    def __init__(
        self, context: LockContext, indexes: PythonIndexes, python: str, glibc: str
    ) -> None:
        self.context, self.indexes, self.python = context, indexes, python
        self.glibc_minor = min(Version(glibc).minor, _NEWEST_GLIBC_KNOWN_TO_UV)
        self._ranks = _tag_ranks(python, self.glibc_minor)

    def rank_of(self, wheel: str) -> int | None:
        """Of two wheels, pip prefers the lower rank. One that the image cannot run has none."""
        ranks = (self._ranks[tag] for tag in parse_wheel_filename(wheel)[3] if tag in self._ranks)
        return min(ranks, default=None)

    def compile(self, work: Path, origin: str, *arguments: str) -> process.Result:
        """Resolves in the folder `work`. It raises for any failure but that of the resolution."""
        target = [
            f"--python-version={self.python}",
            f"--python-platform=x86_64-manylinux_2_{self.glibc_minor}",
        ]
        return self.pip(work, origin, "compile", *target, *arguments)

    def pip(self, work: Path, origin: str, *arguments: str) -> process.Result:
        """Runs a command of `uv pip`, with the settings in `work`/uv.toml and no others."""
        (work / "uv.toml").touch()
        options = ["--quiet", "--config-file=uv.toml", f"--python={Path(sys.executable).resolve()}"]
        own = {
            "PATH": os.environ.get("PATH", os.defpath),
            "UV_CACHE_DIR": str(Path(self.context.settings.cache_dir, "uv")),
        }
        with self.indexes.uv_environment() as env:
            command = [find_uv_bin(), "pip", *arguments, *options]
            result = process.run(command, env=env | own, cwd=work)
        if result.status != 0:
            self.indexes.raise_server_failure(result.stderr, origin)
        if NO_SOLUTION not in result.stderr:
            result.check(
                f"{origin}: uv failed before it could resolve the Python requirements",
                "if uv names a package above, pin a version of it that has a wheel, or make it a "
                "native package. Otherwise run `tools/bazel run //tools:doctor`.",
            )
        if "invalid package format" in " ".join(result.stderr.split()):
            result.check(
                f"{origin}: uv cannot read a package that it downloaded",
                "lock again, since the download may have been damaged. If the index's own file "
                "is broken, ask for another version.",
            )
        # This hint recommends an option that would let a private name come from the default index.
        explanation = re.sub(r" A compatible version may be available.*", "", result.stderr)
        # uv knows the stack's own indexes only by the router's address, which tells a user nothing.
        explanation = re.sub(r"(?<=` was found on )http[^\s,]+", "its index", explanation)
        return dataclasses.replace(result, stderr=explanation)

    def advice(self, output: str) -> str:
        """Returns what to add to the fix when uv has found no solution, or an empty text."""
        text = self.indexes.advice(output)
        minors = [int(minor) for minor in re.findall(r"manylinux_2_(\d+)_x86_64", output)]
        if needed := min((minor for minor in minors if minor > self.glibc_minor), default=0):
            text += (
                f"\n    That wheel needs glibc 2.{needed}, and the image has 2.{self.glibc_minor}. "
                "Choose a newer release of the distribution, under `apt` or `base`."
            )
        return text


def _tag_ranks(python: str, glibc_minor: int) -> dict[tags.Tag, int]:
    platforms = []
    for minor in range(glibc_minor, 4, -1):
        platforms.append(f"manylinux_2_{minor}_x86_64")
        if minor in _OLD_PLATFORM_NAMES:
            platforms.append(f"{_OLD_PLATFORM_NAMES[minor]}_x86_64")
    platforms.append("linux_x86_64")
    version, interpreter = Version(python).release, "cp" + python.replace(".", "")
    ordered = [
        *tags.cpython_tags(version, [interpreter], platforms),
        *tags.compatible_tags(version, interpreter, platforms),
    ]
    return {tag: rank for rank, tag in enumerate(ordered)}
