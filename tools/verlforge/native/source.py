"""Unpacks and patches a package's source."""

import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from verlforge.archive.entry import EPOCH, Entry, Kind, read_chunks
from verlforge.archive.package import reading, source_entries
from verlforge.archive.tar import tar_chunks
from verlforge.archive.tree import folder_entries
from verlforge.core.action import Spec
from verlforge.core.errors import UserError
from verlforge.core.host.settings import load_settings
from verlforge.native.build_root import BuildRoot
from verlforge.sandbox.store import Store

_PATCH = ["patch", "-p1", "--fuzz=0", "--batch", "--forward", "--no-backup-if-mismatch"]


def add_source(root: BuildRoot, spec: Spec) -> None:
    """Fills /build/src with the patched source, and /build/files and /build/sources."""
    root.writer.write([Entry("src", Kind.FOLDER, 0o755)])
    for folder, path in spec["archives"].items():
        with reading(archive := Path(path)):
            root.writer.write(source_entries(archive, folder))
    root.writer.write(_copies(spec["copies"]))
    if folder := spec["root_folder"]:
        root.sandbox({}).run(["cp", "-RL", "--", f"{folder}/.", "."]).check(
            f"{root.origin}: the build root has no readable {folder}",
            "correct `source.root_folder`, or list the package that has it under `build.debs`.",
        )
    for patch in spec["patches"]:
        apply_patch(root, patch)
    for edit in spec["edits"]:
        _apply_edit(root, edit)


def apply_patch(root: BuildRoot, patch: str) -> None:
    shutil.copyfile(patch, root.tmp / "next.patch")
    root.sandbox({}).run([*_PATCH, "--input=/tmp/next.patch"]).check(
        f"{patch} does not apply",
        f"remake it with this package's `.patch` target, or take it out of {root.origin}.",
    )


def _apply_edit(root: BuildRoot, edit: Spec) -> None:
    fix = "make the entry of `edits` suit the pinned source, or remove it."
    file = (root.folder / "src" / edit["file"]).resolve()
    if not (file.is_relative_to(root.folder) and file.is_file()):
        raise UserError(f"{root.origin}: edits: the source has no {edit['file']}.", fix)
    content, old = file.read_bytes(), edit["old"].encode()
    if (count := content.count(old)) != 1:
        raise UserError(
            f"{root.origin}: edits: {edit['file']} has {edit['old']!r} {count} times, not once.",
            fix,
        )
    file.write_bytes(content.replace(old, edit["new"].encode()))
    os.utime(file, (EPOCH, EPOCH))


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
