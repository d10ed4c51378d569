"""The root in which a native package's source is patched and built."""

from __future__ import annotations

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from verlforge.action import Spec, hashed_files
from verlforge.root.sandbox import FIXED_ENVIRONMENT, Mount, Sandbox
from verlforge.root.store import Store
from verlforge.root.trees import package_trees
from verlforge.unpack.entry import file_entry
from verlforge.unpack.package import reading, source_entries
from verlforge.unpack.python_layout import PythonLayout
from verlforge.unpack.tree import TreeWriter

# Compilers write their working directory into what they make, so it never varies.
BUILD = "/build"
SOURCE = f"{BUILD}/src"


class BuildRoot:
    """`folder` is what the root sees as /build."""

    def __init__(self, store: Store, spec: Spec) -> None:
        scratch = store.scratch()
        self.folder = scratch / "build"
        self.writer = TreeWriter(self.folder)
        self.origin: str = spec["origin"]
        self.trees = package_trees(store, hashed_files(spec["root"]), PythonLayout())
        self._tmp = scratch / "tmp"
        self._tmp.mkdir()
        self._env = {**FIXED_ENVIRONMENT, "PYTHONDONTWRITEBYTECODE": "1", **spec["env"]}

    def sandbox(
        self, env: Mapping[str, str] | None = None, mounts: Sequence[Mount] = ()
    ) -> Sandbox:
        own = [Mount(self.folder, BUILD, writable=True), Mount(self._tmp, "/tmp", writable=True)]
        return Sandbox(self.trees, {**self._env, **(env or {})}, [*own, *mounts], workdir=SOURCE)

    def add_source(self, spec: Spec) -> None:
        """Unpacks the source, applies the patches, and adds the recipe's own files."""
        source = Path(spec["source"])
        with reading(source):
            self.writer.write(source_entries(source, "src"))
        for patch in spec["patches"]:
            shutil.copyfile(patch, self._tmp / "next.patch")
            options = ["-p1", "--fuzz=0", "--batch", "--forward", "--no-backup-if-mismatch"]
            self.sandbox().run(["patch", *options, "--input=/tmp/next.patch"]).check(
                f"{patch} does not apply to {source.name}",
                f"remake it against that source, or take it out of {self.origin}.",
            )
        self.writer.write(
            file_entry(f"files/{name}", Path(path).read_bytes(), 0o755)
            for name, path in spec.get("files", {}).items()
        )
