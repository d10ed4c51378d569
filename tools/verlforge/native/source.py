"""Unpacks and patches a package's source."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from verlforge.archive.entry import EPOCH, Entry, Kind, file_entry, read_chunks
from verlforge.archive.package import reading, source_entries
from verlforge.archive.tar import write_tar
from verlforge.archive.tree import TreeWriter, folder_entries
from verlforge.core.errors import UserError
from verlforge.core.host.settings import load_settings
from verlforge.native.build_root import BuildRoot
from verlforge.plan.native_specs import Edit, Patch, Source, SourceSpec
from verlforge.sandbox.outputs import output_folder
from verlforge.sandbox.store import Store

_PATCH = ["patch", "-p1", "--fuzz=0", "--batch", "--forward", "--no-backup-if-mismatch"]


def add_source(root: BuildRoot, source: Source) -> None:
    """Fills /build/src with the patched source, and /build/files and /build/sources."""
    root.writer.write([Entry("src", Kind.FOLDER, 0o755)])
    for folder, archive in source.archives.items():
        with reading(archive):
            root.writer.write(source_entries(archive, folder))
    root.writer.write(_copies(source.copies))
    if folder := source.root_folder:
        result = root.sandbox({}).run(["cp", "-RL", "--", f"{folder}/.", "."])
        root.check(
            result,
            f"{root.origin}: the build root has no readable {folder}",
            "correct `source.root_folder`, or list the package that has it under `build.debs`.",
        )
    for patch in source.patches:
        apply_patch(root, patch)
    for edit in source.edits:
        apply_edit(root, edit)


def source_folder(root: BuildRoot) -> Path:
    if folder := output_folder(root.folder, "src"):
        return folder
    raise UserError(
        f"the patches of {root.origin} removed the whole source.",
        "take out the patch that does it.",
    )


def apply_patch(root: BuildRoot, patch: Patch) -> None:
    TreeWriter(root.tmp).write([file_entry("next.patch", patch.path.read_bytes())])
    result = root.sandbox({}).run([*_PATCH, "--input=/tmp/next.patch"])
    root.check(
        result,
        f"{patch.name} does not apply",
        f"remake it with this package's `.patch` target, or take it out of {root.origin}.",
    )


def apply_edit(root: BuildRoot, edit: Edit) -> None:
    fix = "make the entry of `edits` suit the pinned source, or remove it."
    file = Path(os.path.realpath(root.folder / "src" / edit.file))
    if not (file.is_relative_to(root.folder) and file.is_file()):
        raise UserError(f"{root.origin}: edits: the source has no {edit.file}.", fix)
    content, old = file.read_bytes(), edit.old.encode()
    if (count := content.count(old)) != 1:
        raise UserError(
            f"{root.origin}: edits: {edit.file} has {edit.old!r} {count} times, not once.",
            fix,
        )
    file.write_bytes(content.replace(old, edit.new.encode()))
    os.utime(file, (EPOCH, EPOCH))


def _copies(files: Mapping[str, Path]) -> Iterator[Entry]:
    for name, path in files.items():
        with path.open("rb") as stream:
            # Every copy is executable, because Bazel's caches do not keep that bit.
            yield Entry(name, mode=0o755, size=path.stat().st_size, chunks=read_chunks(stream))


def pack_source(spec: SourceSpec) -> None:
    """Packs the patched source for an image that carries it."""
    with Store(load_settings()) as store:
        root = BuildRoot(store, spec.root, spec.source.origin)
        add_source(root, spec.source)
        write_tar(spec.output, folder_entries(source_folder(root), spec.folder.lstrip("/")))
