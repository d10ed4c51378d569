"""A copy of this repository's rules and tools, with a Bazel server of its own."""

import contextlib
import json
import os
import shutil
import subprocess
import tarfile
import uuid
from pathlib import Path

from support.tools import machine_variables
from verlforge.core.files import remove_tree

FIXTURE = "tests/e2e/workspace/"
# A short-lived server spends a third of its CPU on optimizing code that it hardly runs again.
_LAZY_JVM = [
    f"--host_jvm_args=-XX:{option}"
    for option in (
        "+UseSerialGC",
        "Tier3DelayOn=0",
        "Tier4InvocationThreshold=200000",
        "Tier4MinInvocationThreshold=30000",
        "Tier4CompileThreshold=400000",
        "Tier4BackEdgeThreshold=1000000",
    )
]


def _contents(folder):
    """Maps each file to its mode and bytes, and each folder to None. Links are left out."""
    found = {}
    for parent, folders, files in folder.walk():
        found |= dict.fromkeys(parent / name for name in folders)
        for path in (parent / name for name in files):
            if not path.is_symlink():
                found[path] = (path.stat().st_mode, path.read_bytes())
    return found


@contextlib.contextmanager
def restored_folder(folder):
    """Undoes the block's changes to a folder. It rewrites only the files that changed."""
    before = _contents(folder)
    try:
        yield
    finally:
        after = _contents(folder)
        for path, state in after.items():
            if path not in before or before[path] != state:
                if state is None:
                    remove_tree(path)
                else:
                    path.unlink(missing_ok=True)
        for path, state in before.items():
            if state is None:
                path.mkdir(exist_ok=True)
            elif after.get(path) != state:
                path.write_bytes(state[1])
                path.chmod(state[0])


class Workspace:
    """A workspace that shares this machine's caches, so that it downloads little.

    A test puts `nonce` into a source when it needs one that the caches have never seen.
    """

    def __init__(self, folder, with_fixture=True):
        self.folder = folder / "check out"
        for name in os.environ["MACHINERY"].split():
            if name.startswith(FIXTURE) and not with_fixture:
                continue
            target = self.folder / name.removeprefix(FIXTURE)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(name, target)
        self.write("tests/BUILD.bazel", "")
        self.nonce, self._log = uuid.uuid4().hex, folder / "log.json"
        self.output_base, self.wrapper, self.startup = folder / "out", [], []
        self.launcher = self.folder / "tools/bazel"
        self.env = machine_variables()

    @contextlib.contextmanager
    def restored(self):
        """Undoes the block's changes to the files and to `env`. Bazel's outputs stay."""
        env = dict(self.env)
        try:
            with restored_folder(self.folder):
                yield
        finally:
            self.env = env

    def command_line(self):
        line = [*self.wrapper, self.launcher, f"--output_base={self.output_base}"]
        return [*line, *_LAZY_JVM, *self.startup]

    def start(self, command, *arguments):
        line = [*self.command_line(), command]
        if command in ("build", "run", "test"):
            line += ["--noshow_progress", f"--execution_log_json_file={self._log}"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen([*line, *arguments], cwd=self.folder, env=self.env, **pipes)

    def bazel(self, *arguments, succeeds=True):
        process = self.start(*arguments)
        output, _ = process.communicate()
        assert (process.returncode == 0) == succeeds, output
        return output

    def spawns(self):
        """Returns the entries of the last command's execution log."""
        return json.loads("[" + self._log.read_text().replace("\n}{", "\n},{") + "]")

    def executed(self, *mnemonics):
        """Lists the actions of these kinds that the last command ran, leaving out cache hits.

        Each action is given as the base name of its first output.
        """
        ran = [s for s in self.spawns() if s["mnemonic"] in mnemonics and not s.get("cacheHit")]
        return [Path(spawn["listedOutputs"][0]).name for spawn in ran]

    def action_pids(self, module):
        """Lists the processes in which this workspace's Bazel now runs a module or package."""
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                is_ours = (process / "cwd").readlink().is_relative_to(self.output_base.resolve())
                if is_ours and module.encode() in (process / "cmdline").read_bytes():
                    found.append(int(process.name))
        return found

    def server_pid(self):
        return int((self.output_base / "server/server.pid.txt").read_text())

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def add_shipped(self):
        with tarfile.open(os.environ["SHIPPED"]) as shipped:
            shipped.extractall(self.folder, filter="data")

    def declare(self, images, packages):
        targets = "".join(f'verl_image(name = "{image}")\n' for image in images)
        self.write("images/BUILD.bazel", f'load("//:defs.bzl", "verl_image")\n{targets}')
        for package in packages:
            text = 'load("//:defs.bzl", "native_package")\nnative_package()'
            self.write(f"third_party/{package}/BUILD.bazel", text)

    def edit(self, name, old, new):
        text = (self.folder / name).read_text()
        assert old in text
        self.write(name, text.replace(old, new, 1))

    def remove(self):
        self.bazel("clean", "--expunge")
