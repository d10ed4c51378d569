"""Unpacks and patches a package's source."""

from __future__ import annotations

import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from verlforge.action import Spec
from verlforge.host.settings import load_settings
from verlforge.native.build_root import BuildRoot
from verlforge.root.store import Store
from verlforge.unpack.entry import Entry, read_chunks
from verlforge.unpack.package import reading, source_entries
from verlforge.unpack.tar import tar_chunks
from verlforge.unpack.tree import folder_entries

_PATCH = ["patch", "-p1", "--fuzz=0", "--batch", "--forward", "--no-backup-if-mismatch"]


def add_source(root: BuildRoot, spec: Spec) -> None:
    """Fills /build/src with the patched source, and /build/files with the recipe's own files."""
    if spec["archive"]:
        with reading(archive := Path(spec["archive"])):
            root.writer.write(source_entries(archive, "src"))
    root.writer.write(_copies(spec["copies"]))
    for patch in spec["patches"]:
        shutil.copyfile(patch, root.tmp / "next.patch")
        root.sandbox({}).run([*_PATCH, "--input=/tmp/next.patch"]).check(
            f"{patch} does not apply",
            f"remake it against the pinned source, or take it out of {root.origin}.",
        )


def _copies(files: Mapping[str, str]) -> Iterator[Entry]:
    for name, path in files.items():
        with Path(path).open("rb") as stream:
            # Always executable: Bazel's caches do not keep the difference.
            yield Entry(
                name, mode=0o755, size=Path(path).stat().st_size, chunks=read_chunks(stream)
            )


def pack_source(spec: Spec) -> None:
    """Packs the patched source for an image that carries it."""
    with Store(load_settings()) as store:
        root = BuildRoot(store, spec)
        add_source(root, spec)
        with Path(spec["output"]).open("wb") as output:
            entries = folder_entries(root.folder / "src", spec["folder"].lstrip("/"))
            output.writelines(tar_chunks(entries))
