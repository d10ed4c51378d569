"""The root in which a native package is built."""

from __future__ import annotations

from collections.abc import Mapping

from verlforge.action import Spec, hashed_files
from verlforge.root.sandbox import FIXED_ENVIRONMENT, Mount, Sandbox
from verlforge.root.store import Store
from verlforge.root.trees import package_trees
from verlforge.unpack.python_layout import PythonLayout
from verlforge.unpack.tree import TreeWriter

# Compilers write their working directory into what they make, so it never varies.
BUILD = "/build"
# Outside the source, from where a build might package it.
_BYTECODE = "/tmp/bytecode"


class BuildRoot:
    """`folder` is what the root sees as /build, and `tmp` as /tmp."""

    def __init__(self, store: Store, spec: Spec) -> None:
        scratch = store.scratch()
        self.origin: str = spec["origin"]
        self.folder, self.tmp = scratch / "build", scratch / "tmp"
        self.tmp.mkdir()
        self.writer = TreeWriter(self.folder)
        self._trees = package_trees(store, hashed_files(spec["root"]), PythonLayout())

    def sandbox(self, env: Mapping[str, str]) -> Sandbox:
        return Sandbox(
            self._trees,
            env={**FIXED_ENVIRONMENT, "PYTHONPYCACHEPREFIX": _BYTECODE, **env},
            mounts=[
                Mount(self.folder, BUILD, writable=True),
                Mount(self.tmp, "/tmp", writable=True),
            ],
            workdir=f"{BUILD}/src",
        )
