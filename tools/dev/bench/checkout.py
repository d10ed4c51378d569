"""A scratch copy of the workspace, with a Bazel and a cache folder of its own."""

import contextlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from verlforge.config.definition import Definition, load_definition
from verlforge.config.lineage import IMAGES, STACK_FILE
from verlforge.core import process
from verlforge.core.files import remove_tree
from verlforge.core.host.settings import cache_dir
from verlforge.core.lockfile import Lock, LockedFile, write_lock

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

    def bazel(self, command: str, *arguments: str) -> str:
        flags = self._flags if command in ("build", "run", "test") else []
        # An idle server would collect its garbage while another contender is being timed.
        startup = [f"--output_base={self.output_base}", "--noidle_server_tasks"]
        line = ["tools/bazel", *startup, command, *flags, *arguments]
        result = process.run(line, env=self.env, cwd=self.folder)
        fix = "fix Bazel's error above in this workspace, which the benchmark copies."
        result.check(f"`bazel {command}` failed in the benchmark's copy", fix)
        return result.stderr

    def set_image(self, keys: Mapping[str, Any], sets: Mapping[str, list[LockedFile]]) -> None:
        """Makes IMAGE the stack with these keys, locked to exactly these files."""
        with contextlib.chdir(self.folder):
            (IMAGES / "bench").mkdir(exist_ok=True)
            (IMAGES / "bench" / STACK_FILE).write_text(json.dumps({"format": 1, **keys}))
            definition = load_definition("bench")
            write_lock(definition.lock_file, Lock(definition.requested(), sets))


def system_keys(definition: Definition) -> dict[str, Any]:
    keys = {"vendor", "architectures", "apt"}
    return definition.stack.model_dump(include=keys, exclude_defaults=True)


@contextlib.contextmanager
def scratch_checkout(folder: Path, env: Mapping[str, str], *flags: str) -> Iterator[Checkout]:
    """Copies the working directory, and removes the copy and its Bazel afterwards.

    Unless `env` names a cache folder, it gets an empty one that shares only the installed tools.
    """
    with contextlib.ExitStack() as stack:
        # This path is short, because all of an overlay's paths must fit into one page.
        cache = Path(tempfile.mkdtemp(prefix="bench-", dir=cache_dir(os.environ)))
        stack.callback(remove_tree, cache)
        stack.callback(remove_tree, folder)
        (cache / "tools").symlink_to(cache.parent / "tools")
        checkout = Checkout(folder, {"VERLFORGE_CACHE": str(cache), **env}, flags)
        stack.callback(checkout.bazel, "shutdown")
        yield checkout
