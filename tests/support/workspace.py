"""A copy of this repository's machinery, driven by a Bazel of its own."""

import json
import os
import shutil
import subprocess
import tarfile
import uuid
from pathlib import Path

from verlforge.core.host.settings import load_settings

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


class Workspace:
    """Shares the caches, which spares downloads. `nonce` makes a source that they have not seen."""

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
        settings = load_settings()
        self.env = settings.environment | {
            "VERLFORGE_CACHE": settings.cache_dir,
            "VERLFORGE_PYPI_INDEX": " ".join(settings.pypi_indexes),
            "VERLFORGE_CONDA_CHANNEL": settings.conda_channel,
            "VERLFORGE_DEBIAN_MIRROR": " ".join(settings.debian_mirrors),
            "SSL_CERT_FILE": settings.ca_bundle,
        }

    def start(self, command, *arguments):
        line = [*self.wrapper, self.launcher, f"--output_base={self.output_base}"]
        line += [*_LAZY_JVM, *self.startup, command]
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
        """The last command's execution log."""
        return json.loads("[" + self._log.read_text().replace("\n}{", "\n},{") + "]")

    def executed(self, mnemonic):
        """The first output of each such action that the last command ran, cache hits aside."""
        ran = [s for s in self.spawns() if s["mnemonic"] == mnemonic and not s.get("cacheHit")]
        return [Path(spawn["listedOutputs"][0]).name for spawn in ran]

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
