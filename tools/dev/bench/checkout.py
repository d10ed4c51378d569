"""A scratch copy of the workspace, with a Bazel of its own."""

import contextlib
import json
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from verlforge.config.definition import load_definition
from verlforge.config.lineage import IMAGES, STACK_FILE
from verlforge.core import process
from verlforge.core.files import remove_tree
from verlforge.core.lockfile import IMAGE_SET, Lock, LockedFile, write_lock

IMAGE = "//images:bench"
_LEFT_OUT = shutil.ignore_patterns(".git", ".*_cache", "__pycache__", "bazel-*", "user.bazelrc")


class Checkout:
    def __init__(self, folder: Path, env: Mapping[str, str], flags: Sequence[str]) -> None:
        self.folder, self.output_base = folder / "workspace", folder / "out"
        self.env, self._flags = {**os.environ, **env}, flags
        # The launcher runs on this machine's Python. A start-up hook there may edit the packages
        # that it can import, as some do to certifi, and ours are in the keys of actions.
        self.env.pop("PYTHONPATH", None)
        shutil.copytree(".", self.folder, symlinks=True, ignore=_LEFT_OUT)
        with (self.folder / IMAGES / "BUILD.bazel").open("a") as build_file:
            build_file.write('\nverl_image(name = "bench")\n')

    def bazel(self, command: str, *arguments: str, **env: str) -> str:
        flags = self._flags if command in ("build", "run", "test") else []
        line = ["tools/bazel", f"--output_base={self.output_base}", command, *flags, *arguments]
        result = process.run(line, env=self.env | env, cwd=self.folder)
        fix = "fix Bazel's error above in this workspace, which the benchmark copies."
        result.check(f"`bazel {command}` failed in the benchmark's copy", fix)
        return result.stderr

    def set_image(self, keys: Mapping[str, Any], files: Sequence[LockedFile]) -> None:
        """Makes IMAGE the stack with these keys, locked to exactly these files."""
        with contextlib.chdir(self.folder):
            (IMAGES / "bench").mkdir(exist_ok=True)
            (IMAGES / "bench" / STACK_FILE).write_text(json.dumps({"format": 1, **keys}))
            definition = load_definition("bench")
            write_lock(definition.lock_file, Lock(definition.requested(), {IMAGE_SET: list(files)}))


@contextlib.contextmanager
def scratch_checkout(folder: Path, env: Mapping[str, str], *flags: str) -> Iterator[Checkout]:
    """Copies the working directory, and removes the copy and its Bazel afterwards."""
    checkout = Checkout(folder, env, flags)
    try:
        yield checkout
    finally:
        checkout.bazel("shutdown")
        remove_tree(folder)
