"""Packs a package's patched source, for images that carry it."""

from __future__ import annotations

from pathlib import Path

from verlforge.action import Spec
from verlforge.host.settings import load_settings
from verlforge.native.build_root import BuildRoot
from verlforge.root.store import Store
from verlforge.unpack.tar import tar_chunks
from verlforge.unpack.tree import folder_entries


def pack_source(spec: Spec) -> None:
    with Store(load_settings()) as store:
        root = BuildRoot(store, spec)
        root.add_source(spec)
        with Path(spec["output"]).open("wb") as output:
            entries = folder_entries(root.folder / "src", spec["folder"].lstrip("/"))
            output.writelines(tar_chunks(entries))
