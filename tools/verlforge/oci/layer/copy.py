"""Makes the layer of a stack's `copy`."""

import contextlib
import dataclasses
import os
import posixpath
import tarfile
from collections.abc import Iterator
from pathlib import Path

from verlforge.archive.entry import Entry, Kind, read_chunks
from verlforge.archive.layers import hidden_by, whiteout
from verlforge.config.ignore_patterns import IgnorePatterns
from verlforge.core.errors import UserError
from verlforge.core.host.settings import load_settings
from verlforge.oci.accounts import Accounts
from verlforge.oci.layer.image_tree import COPY, STACK, ImageTree, in_tar_order
from verlforge.oci.layer.listing import AWAITED_IDS, Listed
from verlforge.oci.layer.writer import writing_layer
from verlforge.plan.image_specs import Copied, CopySpec
from verlforge.sandbox.store import Store
from verlforge.sandbox.trees import layer_trees


def pack_copies(spec: CopySpec) -> None:
    with Store(load_settings()) as store:
        accounts = Accounts(layer_trees(store, spec.layers))
        placer = _Placer(ImageTree(spec.listings))
        for copied in spec.copies:
            owner = accounts.owner(copied.owner) if copied.owner else None
            if copied.owner and not owner:  # A `run` step may still create that user.
                owner = (AWAITED_IDS[spec.named_owners.index(copied.owner)],) * 2
            entries = _packed(copied.archive, store) if copied.archive else _built(copied)
            placer.place(copied, list(entries), owner)
        with writing_layer(spec.name, spec.outputs) as layer:
            layer.add(placer.entries(), COPY)


def _packed(archive: Path, opened: contextlib.ExitStack[bool | None]) -> Iterator[Entry]:
    """Paths are relative to the source, so that a single file has an empty one."""
    packed = opened.enter_context(tarfile.open(archive, "r:"))  # noqa: SIM115
    for member in packed.getmembers():
        path = member.name.partition("/")[2]
        if member.issym():
            yield Entry(path, Kind.SYMLINK, 0o777, target=member.linkname)
        elif content := packed.extractfile(member):
            yield Entry(path, Kind.FILE, member.mode, member.size, read_chunks(content))
        else:
            yield Entry(path, Kind.FOLDER, member.mode)


def _built(copied: Copied) -> Iterator[Entry]:
    """Gives a target's one file, the content of its one folder, or its several files by name."""
    if not copied.outputs:
        raise UserError(f"{copied.where}: the target has no files.", "name one that has.")
    outputs = (
        copied.outputs if len(copied.outputs) > 1 else {"": next(iter(copied.outputs.values()))}
    )
    files = {}
    for name, output in outputs.items():
        if not output.is_dir():
            files[name] = output
        for folder, _, names in os.walk(output, followlinks=True):
            for path in (Path(folder, each) for each in names):
                files[posixpath.join(name, path.relative_to(output))] = path
    if "" not in files:
        yield Entry("", Kind.FOLDER, 0o755)
    patterns = IgnorePatterns(copied.exclude)
    for name, file in sorted(files.items()):
        if not (name and patterns.leave_out(name)):
            # Bazel makes every output executable, so the content has to tell.
            with file.open("rb") as stream:
                mode = 0o755 if stream.read(4).startswith((b"#!", b"\x7fELF")) else 0o644
            yield Entry(name, Kind.FILE, mode, file.stat().st_size, _content(file))


def _content(file: Path) -> Iterator[bytes]:
    with file.open("rb") as stream:
        yield from read_chunks(stream)


class _Placer:
    """Puts files where COPY would. A later source replaces the files of an earlier one."""

    def __init__(self, tree: ImageTree) -> None:
        self._tree = tree
        self._entries: dict[str, Entry] = {}
        self._stale: set[str] = set()
        self._single_files: dict[str, str] = {}

    def entries(self) -> list[Entry]:
        entries = {e.path: e for e in map(whiteout, self._stale - self._entries.keys())}
        for path in list(entries := entries | self._entries):
            while (path := posixpath.dirname(path)) and path not in entries:
                entries[path] = self._tree.folder_entry(path)
        return in_tar_order(entries.values())

    def place(self, copied: Copied, entries: list[Entry], owner: tuple[int, int] | None) -> None:
        tree, where = self._tree, copied.where
        top = tree.resolve(copied.destination, where)
        if entries[0].kind is not Kind.FOLDER:
            if copied.destination.endswith("/") or tree.is_folder(top):
                top = tree.resolve(posixpath.join(top, copied.file_name), where, follow_last=False)
            if first := self._single_files.get(top):
                raise UserError(f"{where}: /{top} is also set by {first}.", "keep one of the two.")
            self._single_files[top] = where
        uid, gid = owner or (0, 0)
        for source in entries:
            is_folder = source.kind is Kind.FOLDER
            path = posixpath.join(top, source.path) if source.path else top
            path = tree.resolve(path, where, follow_last=is_folder)
            mode = (
                source.mode if copied.mode is None or source.kind is Kind.SYMLINK else copied.mode
            )
            entry = dataclasses.replace(source, path=path, mode=mode, uid=uid, gid=gid)
            if is_folder and tree.is_folder(path):
                # Copying into a folder such as /usr/local/bin must not hand that folder over.
                if path and (path != top or tree.is_own_folder(path)):
                    self._change_folder(entry, copied)
            else:
                self._check(entry, where)
                self._add(entry)

    def _change_folder(self, entry: Entry, copied: Copied) -> None:
        kept = self._tree.folder_entry(entry.path)
        if copied.mode is None:
            entry = dataclasses.replace(entry, mode=kept.mode)
        self._add(entry if copied.owner else dataclasses.replace(kept, mode=entry.mode))

    def _check(self, entry: Entry, where: str) -> None:
        path, present = entry.path, self._tree.get(entry.path)
        if any(map(hidden_by, path.split("/"))):
            raise UserError(
                f"{where}: no layer can hold /{path}, since a name starts with .wh.",
                "rename it, or list it under `exclude`.",
            )
        if entry.kind is Kind.FOLDER:
            self._tree.require_no_file(path, where)
        elif self._tree.is_folder(path):
            raise UserError(
                f"{where}: the file /{path} would replace a folder of the image.",
                "choose another destination, or list the file under `exclude`.",
            )
        elif present and present.owner == STACK:
            raise UserError(
                f"{where}: /{path} is also set by `files` or `links`.",
                "keep one of the two. `exclude` leaves a file out of a copied folder.",
            )

    def _add(self, entry: Entry) -> None:
        if not self._tree.is_folder(parent := posixpath.dirname(entry.path)):
            self._add(Entry(parent, Kind.FOLDER, 0o755, uid=entry.uid, gid=entry.gid))
        if self._tree.get(entry.path):
            self._stale.update(self._tree.bytecode_of(entry.path))
        self._entries[entry.path] = entry
        self._tree.add(Listed.of(entry, entry.target, COPY))
