"""The sandbox in which one test file runs."""

import dataclasses
import os
import re
from collections.abc import Iterator
from pathlib import Path

from verlforge.archive.entry import Entry, Kind, file_entry
from verlforge.archive.package import source_entries
from verlforge.archive.tree import TreeWriter
from verlforge.core import process
from verlforge.core.errors import UserError
from verlforge.oci import merged
from verlforge.oci.built import BuiltImage
from verlforge.plan.suite_specs import DetectedGpus, SandboxSpec
from verlforge.sandbox.gpus import find_gpus, first_gpus
from verlforge.sandbox.outputs import output_file
from verlforge.sandbox.sandbox import Mount, Sandbox
from verlforge.sandbox.store import Store
from verlforge.testing.env_vars import apply_env_vars

SOURCE = "/workspace/verl"
OWN = "/verlforge"
"""This folder holds our pytest plug-in, our own test files and the results."""
_HOME = "/home/tester"
_MODEL_ROOT = "TRTLLM_TEST_MODEL_PATH_ROOT"
_UID = 1000
_ENV = {
    "HOME": _HOME,
    "USER": "tester",
    "TZ": "UTC",
    "PYTHONUNBUFFERED": "1",
    "TORCH_COMPILE_DISABLE": "1",  # As in verl's own CI.
    "HF_HUB_OFFLINE": "1",
    "HF_DATASETS_OFFLINE": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "WANDB_MODE": "disabled",
    _MODEL_ROOT: "/tmp/verl-models",
}
# Ray's daemons outlive pytest. In this PID namespace, -1 reaches only the test's own processes.
_LEAVING_NOTHING = ["bash", "-c", '"$@"; status=$?; kill -KILL -1 2>/dev/null; exit $status', "-"]


class SuiteSandbox:
    """Runs commands in the image, offline and with a private HOME, /tmp and source tree."""

    def __init__(self, spec: SandboxSpec, store: Store) -> None:
        self.image = BuiltImage.load(spec.image)
        self._trees = self.image.trees(store)
        self._scratch = store.scratch()
        self._writer = TreeWriter(self._scratch)
        self.own, self.source = self._scratch / "own", self._scratch / "source"
        # Without this file, Ray queries the cloud providers' metadata services, even when its
        # usage statistics are off.
        self._writer.write([file_entry("home/ray_bootstrap_config.yaml", b"{}\n")])
        self._add_source(spec)
        for folder in ("own", "tmp"):
            (self._scratch / folder).mkdir()
        env = apply_env_vars({**self.image.env(), **_ENV}, spec.env_vars)
        # The source under test must shadow the installed verl, in Ray's workers too.
        env["PYTHONPATH"] = ":".join(filter(None, [SOURCE, OWN, env.get("PYTHONPATH")]))
        if not re.match("/+[^/]", env[_MODEL_ROOT]):
            raise UserError(
                f"ci/verl_config.yml: {_MODEL_ROOT} is '{env[_MODEL_ROOT]}'.",
                "set it to a folder's absolute path, such as /tmp/verl-models.",
            )
        private = {"tmp": "/tmp", "home": _HOME, "source": SOURCE, "own": OWN}
        mounts = [
            Mount(self._scratch / name, path, writable=True) for name, path in private.items()
        ]
        mounts += self._tree_mounts(spec.tree, env[_MODEL_ROOT])
        self._sandbox = Sandbox(self._trees, env, mounts, SOURCE, _UID, _UID, read_only=True)

    def run(self, command: list[str], *, capture: bool = True, **env: str) -> process.Result:
        sandbox = dataclasses.replace(self._sandbox, env={**self._sandbox.env, **env})
        return sandbox.run([*_LEAVING_NOTHING, *command], capture=capture)

    def pass_in_gpus(self, declared: DetectedGpus, count: int) -> None:
        """Bazel caches the result under `declared`, so the machine's GPUs must still match it."""
        gpus = find_gpus(declared.vendor)
        if (gpus.models, gpus.driver) != (declared.models, declared.driver):
            raise UserError(
                f"not run: the GPUs or the driver changed after Bazel detected {vars(declared)}.",
                "run `tools/bazel shutdown`, then test again.",
            )
        gpus.check_devices()
        chosen = first_gpus(declared.vendor, count, len(gpus.models), os.environ)
        env = gpus.environment(self._sandbox.env, os.environ) | chosen
        mounts = [*gpus.mounts, *self._sandbox.mounts]
        self._sandbox = dataclasses.replace(self._sandbox, env=env, mounts=mounts)

    def verl_version(self) -> str:
        file = output_file(self.source, "verl/version/version")
        return file.read_text(errors="replace").strip() if file else "of unknown version"

    def _add_source(self, spec: SandboxSpec) -> None:
        if spec.source_archive:
            self._writer.write(source_entries(Path(spec.source_archive), "source"))
        elif spec.source_files:
            self._writer.write(
                file_entry(f"source/{name}", path.read_bytes(), path.stat().st_mode | 0o600)
                for name, path in spec.source_files.items()
            )
        else:
            self._writer.write(merged.folder_entries(self._trees, SOURCE, "source"))
        if not (self.source / "verl").is_dir():
            raise UserError(
                f"the source to test has no verl package at {SOURCE}.",
                f"list verl under `native` in the stack {self.image.name}, or check `repo_url`.",
            )

    def _tree_mounts(self, files: dict[str, Path], model_root: str) -> Iterator[Mount]:
        """Mounts each file of a model or data set over an empty file, so that none is copied."""
        self._writer.write(file_entry(f"tree/{name}", b"") for name in files)
        places = [
            ("models", f"{_HOME}/models"),
            ("models", model_root),
            ("datasets", f"{_HOME}/datasets"),
        ]
        for folder, target in dict.fromkeys(places):
            (skeleton := self._scratch / "tree" / folder).mkdir(parents=True, exist_ok=True)
            yield Mount(skeleton, target)
            for name, path in files.items():
                if name.startswith(f"{folder}/"):
                    yield Mount(path, f"{target}/{name.partition('/')[2]}")
        # Some tests name a model as the hub does, which transformers first tries as a path.
        models = {"/".join(name.split("/")[1:3]) for name in files if name.startswith("models/")}
        for model in sorted(models):
            if not os.path.lexists(self.source / model):
                link = Entry(f"source/{model}", Kind.SYMLINK, target=f"{_HOME}/models/{model}")
                self._writer.write([link])
