"""A small stack with a native package, its servers and its commands, all on one small disk."""

import contextlib
import json
import random
import shutil
import subprocess
import time
from pathlib import Path

from support import packages
from support.faulty_registry import FaultyProxy, real_registry
from support.server import FileServer
from support.workspace import Workspace
from verlforge.core.files import remove_tree

IMAGE = "//images:soak"
WHEEL = "/files/big-1.0-py3-none-any.whl"
STACK = (
    "format: 1\nvendor: cpu\napt: {suites: [trixie]}\ndebs: [g++]\nwheels: [big]\nnative: [small]\n"
)
PACKAGE = {
    "package.yaml": "format: 1\nsource: {folder: src, project: small==1.0}\n"
    "build: {conda: [setuptools], shards: 2}\n",
    "src/setup.py": "from setuptools import Extension, setup\n"
    'setup(name="small", version="1.0", ext_modules=[Extension("small", ["a.c", "b.c"])])\n',
    "src/a.c": "int a(int x) { return x + 1; }\n",
    "src/b.c": "int b(int x) { return x * 2; }\n",
}
# The registry keeps larger layers between pushes, since sending them would only take time.
_FORGOTTEN_BYTES = 12 << 20
OUTPUTS = {
    "download": ["_download/wheel/big", "_layer/wheels-*"],
    "build": ["_build/small", "_layer/*small*", "_layer/wheels-*", "_layer/top", "soak.digest"],
}


class Rig(contextlib.ExitStack):
    """`disk` is the top of a file system that the faults may fill."""

    def __init__(self, disk, elsewhere):
        super().__init__()
        self.disk, self.cache, self.actions = disk, disk / "cache", disk / "actions"
        self._kept_actions, self.pushes = elsewhere / "actions", 0
        self.space, self.twin = Workspace(disk / "first", with_fixture=False), Workspace(elsewhere)
        self.twin.folder, self.twin.env = self.space.folder, self.space.env
        self.lock_file = self.space.folder / "images/soak/lock.json"

    def set_up(self):
        space = self.space
        self.index = self.enter_context(FileServer())
        self._storage = self._kept_actions.with_name("registry")
        self.proxy = self.enter_context(
            FaultyProxy(self.enter_context(real_registry(self._storage)))
        )
        files = {f"big/m{number}.py": f"x = {number}\n" * 50 for number in range(60)}
        wheel = packages.wheel(
            self.disk, "big", files=files | {"big/data": random.Random(0).randbytes(9 << 20)}
        )
        self.index.publish(wheel.name, wheel.read_bytes())
        self.cache.mkdir()
        (self.cache / "tools").symlink_to(Path(space.env["VERLFORGE_CACHE"], "tools"))
        space.env |= {"VERLFORGE_CACHE": str(self.cache), "DOCKER_CONFIG": str(self.disk)}
        space.env["VERLFORGE_PYPI_INDEX"] = f"{self.index.url}/simple"
        space.write("user.bazelrc", f"build --disk_cache={self.actions} --remote_download_all")
        space.write("images/soak/stack.yaml", STACK)
        for name, text in PACKAGE.items():
            space.write(f"third_party/small/{name}", text)
        space.declare(["soak"], ["small"])
        for each in (self.twin, space):
            self.callback(each.bazel, "shutdown")

        self._lock = self._script("//tools:lock")
        self._must(self.start("lock"))
        self.lock = self.lock_file.read_bytes()
        self._push = self._script(f"{IMAGE}.push")
        for each in (space, self.twin):
            self._must(self.start("build", each))
        self.digest = self.built_digest(space)
        self._must(self.start("push"))
        self.seconds = {}
        for stage in ("lock", "push", "build", "download", "build"):
            self.prepare(stage)
            start = time.monotonic()
            self._must(self.start(stage))
            self.seconds[stage] = time.monotonic() - start
            if stage in OUTPUTS:
                shutil.copytree(self.actions, self._kept_actions, dirs_exist_ok=True)

    def _script(self, target):
        path = self.disk / target.rpartition(":")[2]
        self.space.bazel("run", f"--script_path={path}", target)
        return path

    @staticmethod
    def _must(process):
        output, _ = process.communicate()
        assert process.returncode == 0, output

    def prepare(self, stage, *spaces):
        """Undoes the stage's work, so that its next run has all of it to do."""
        self.pushes += 1
        if stage == "lock":
            self.lock_file.write_bytes(self.lock)
        elif stage == "push":
            remove_tree(self.cache / "pushed")
            repository = self._storage / "docker/registry/v2/repositories/soak"
            for blob in repository.glob("_layers/sha256/*"):
                if self._blob(blob.name).stat().st_size < _FORGOTTEN_BYTES:
                    remove_tree(blob)
        else:
            remove_tree(self.actions)
            self.actions.mkdir()
            for space in spaces or [self.space]:
                for path in (
                    p for pattern in OUTPUTS[stage] for p in self.outputs(space).glob(pattern)
                ):
                    remove_tree(path) if path.is_dir() else path.unlink()

    def fill_action_cache(self):
        shutil.copytree(self._kept_actions, self.actions, dirs_exist_ok=True)

    def start(self, stage, space=None):
        if stage in ("download", "build"):
            options = [
                "--experimental_convenience_symlinks=ignore",
                f"{IMAGE}.digest",
                f"{IMAGE}.parts",
            ]
            return (space or self.space).start("build", *options)
        arguments = ["soak", *["--upgrade", "big"] * self.lock_file.exists()]
        command = (
            [self._lock, *arguments]
            if stage == "lock"
            else [self._push, f"{self.proxy.host}/soak:{self.pushes}"]
        )
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(command, env=self.space.env, start_new_session=True, **pipes)

    @staticmethod
    def outputs(space):
        [folder] = space.output_base.glob("execroot/*/bazel-out/k8-fastbuild/bin/images")
        return folder

    def built_digest(self, space):
        file = self.outputs(space) / "soak.digest"
        return file.read_text().strip() if file.exists() else None

    def pushed_digest(self):
        """Reads the registry's own files. It returns None if the last push has set no tag."""
        repository = self._storage / "docker/registry/v2/repositories/soak"
        if not (tag := repository / f"_manifests/tags/{self.pushes}/current/link").exists():
            return None
        manifest = json.loads(self._blob(tag.read_text()[7:]).read_bytes())
        for sha256 in (each["digest"][7:] for each in [manifest["config"], *manifest["layers"]]):
            if not (repository / "_layers/sha256" / sha256 / "link").exists():
                return f"incomplete, with no {sha256}"
        return tag.read_text()

    def _blob(self, sha256):
        return self._storage / "docker/registry/v2/blobs/sha256" / sha256[:2] / sha256 / "data"
