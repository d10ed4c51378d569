"""The root in which a native package is built."""

import re
from collections.abc import Mapping
from pathlib import Path

from verlforge.archive.tree import TreeWriter
from verlforge.core.action import read_spec
from verlforge.core.errors import UserError
from verlforge.core.process import Result
from verlforge.plan.native_specs import Root
from verlforge.sandbox.base_image import base_tree, environment_of
from verlforge.sandbox.sandbox import FIXED_ENVIRONMENT, Mount, Sandbox
from verlforge.sandbox.store import Store
from verlforge.sandbox.trees import package_trees

# Compilers write their working directory into what they make, so it never varies.
BUILD = "/build"
# Bytecode stays in this folder of /tmp, outside the source, so that a build cannot package it.
BYTECODE = "bytecode"
# A base's constraints may forbid the version being built, and its start-up script may probe GPUs.
_NOT_INHERITED = ("PIP_", "BASH_ENV")

_KILLED = 137
_OUT_OF_MEMORY = re.compile(
    r"\bKilled\b|\bSIGKILL\b|signal 9\b|(code|status|Error)[ =](137|-9)\b|memory exhausted"
    r"|(?i:out of memory)|Cannot allocate memory|instance of 'std::bad_alloc'|\bMemoryError$"
)
_DISK_FULL = re.compile("No space left on device|Disk quota exceeded")
# Compilers quote source code in their warnings, and that code may hold any of the words above.
_QUOTED_SOURCE = re.compile(r"\s*\d+ \||.*;\s*$")
_COMPILE_ERROR = re.compile(r"(:\d+|\(\d+\)): (fatal |catastrophic )?error")
_SHOWN_LINES = 80


class BuildRoot:
    """The sandbox sees `folder` as /build, and `tmp` as /tmp."""

    def __init__(self, store: Store, root: Root | Path, origin: str) -> None:
        root = read_spec(Root, root) if isinstance(root, Path) else root
        self.scratch, self.origin, self.layout = store.scratch(), origin, root.python
        self.folder, self.tmp = self.scratch / "build", self.scratch / "tmp"
        self.tmp.mkdir()
        self.writer = TreeWriter(self.folder)
        self._env = {**FIXED_ENVIRONMENT, "PYTHONPYCACHEPREFIX": f"/tmp/{BYTECODE}"}
        below = []
        if root.base:
            below.append(base_tree(store, root.base, self.layout))
            inherited = environment_of(root.base.config).items()
            self._env = {k: v for k, v in inherited if not k.startswith(_NOT_INHERITED)} | self._env
        packages = {package.path: package.sha256 for package in root.packages}
        self.trees = package_trees(store, packages, self.layout, below)

    def sandbox(
        self, env: Mapping[str, str], workdir: str = f"{BUILD}/src", pristine_at: str = ""
    ) -> Sandbox:
        return Sandbox(
            self.trees,
            env={**self._env, **env},
            mounts=[
                Mount(self.folder, BUILD, writable=True),
                Mount(self.tmp, "/tmp", writable=True),
            ],
            workdir=workdir,
            scratch=self.scratch,
            pristine_at=pristine_at,
        )

    def check(self, result: Result, problem: str, fix: str) -> None:
        """Raises if a command failed. `fix` applies only when the output shows no known cause."""
        if result.status == 0:
            return
        lines = (result.stdout + result.stderr).splitlines()
        full, killed = _first(_DISK_FULL, lines), _first(_OUT_OF_MEMORY, lines)
        first = _first(_COMPILE_ERROR, lines)
        if full is not None:
            first = full
            fix = (
                "the disk is full. Free some space with `tools/bazel run //tools:disk`, "
                "or set VERLFORGE_CACHE to a folder on a larger disk."
            )
        elif killed is not None or result.status == _KILLED:
            first = killed
            fix = (
                "a program was killed or ran out of memory. Raise `build.memory_gb` in the "
                "package's package.yaml, so that fewer compilers run at once."
            )
        elif first is not None:
            fix = (
                "fix the source with a patch, which the package's `.patch` target writes. If a "
                "header is missing, add its package under `build` in the package.yaml."
            )
        # Pages of warnings may come before and after the first error, which is the one to read.
        shown = lines[-_SHOWN_LINES:] if first is None else _around(lines, first)
        raise UserError("\n    ".join([f"{problem} (exit status {result.status}):", *shown]), fix)


def _first(pattern: re.Pattern[str], lines: list[str]) -> int | None:
    found = (number for number, line in enumerate(lines) if pattern.search(line))
    return next((number for number in found if not _QUOTED_SOURCE.match(lines[number])), None)


def _around(lines: list[str], first: int) -> list[str]:
    """Keeps the last lines too, since a build may survive an early error and fail for another."""
    rest, half = lines[max(0, first - 5) :], _SHOWN_LINES // 2
    return rest if len(rest) <= _SHOWN_LINES else [*rest[:half], "...", *rest[-half:]]
