"""Builds a wheel, compiling in place or linking the objects that shards compiled."""

from __future__ import annotations

from pathlib import Path

from verlforge.action import Spec
from verlforge.host.settings import load_settings
from verlforge.native.build_root import BuildRoot
from verlforge.native.normal_wheel import normalise_wheel
from verlforge.native.source import add_source
from verlforge.native.upstream import run_upstream_build, shim_state
from verlforge.root.store import Store
from verlforge.unpack.entry import tar_entries
from verlforge.unpack.tree import TreeWriter


def build_wheel(spec: Spec) -> None:
    with Store(load_settings()) as store:
        root = BuildRoot(store, spec)
        add_source(root, spec)
        state = TreeWriter(shim_state(root))
        for archive in spec["objects"]:
            with Path(archive).open("rb") as stream:
                state.write(tar_entries(stream))
        run_upstream_build(root, spec, "replay" if spec["objects"] else "direct")
        [built] = root.folder.glob("dist/*.whl")
        Path(spec["output"]).mkdir(exist_ok=True)
        normalise_wheel(built, Path(spec["output"], built.name))
