"""The root in which a native package is built."""

from collections.abc import Mapping
from pathlib import Path

from verlforge.archive.python_layout import PythonLayout
from verlforge.archive.tree import TreeWriter
from verlforge.core.action import Spec, hashed_files
from verlforge.sandbox.base_image import base_tree, environment_of
from verlforge.sandbox.sandbox import FIXED_ENVIRONMENT, Mount, Sandbox
from verlforge.sandbox.store import Store
from verlforge.sandbox.trees import package_trees

# Compilers write their working directory into what they make, so it never varies.
BUILD = "/build"
# Outside the source, from where a build might package it.
_BYTECODE = "/tmp/bytecode"
# A base's constraints may forbid the version being built, and its start-up script may probe GPUs.
_NOT_INHERITED = ("PIP_", "BASH_ENV")


class BuildRoot:
    """`folder` is what the root sees as /build, and `tmp` as /tmp."""

    def __init__(self, store: Store, spec: Spec) -> None:
        self._scratch = scratch = store.scratch()
        self.origin: str = spec["origin"]
        self.layout = PythonLayout(**spec["python"])
        self.folder, self.tmp = scratch / "build", scratch / "tmp"
        self.tmp.mkdir()
        self.writer = TreeWriter(self.folder)
        self._env = {**FIXED_ENVIRONMENT, "PYTHONPYCACHEPREFIX": _BYTECODE}
        below = []
        if base := spec["base"]:
            below.append(base_tree(store, base, self.layout))
            inherited = environment_of(Path(base["config"])).items()
            self._env = {k: v for k, v in inherited if not k.startswith(_NOT_INHERITED)} | self._env
        self._trees = package_trees(store, hashed_files(spec["root"]), self.layout, below)

    def sandbox(self, env: Mapping[str, str]) -> Sandbox:
        return Sandbox(
            self._trees,
            env={**self._env, **env},
            mounts=[
                Mount(self.folder, BUILD, writable=True),
                Mount(self.tmp, "/tmp", writable=True),
            ],
            workdir=f"{BUILD}/src",
            scratch=self._scratch,
        )
