"""Compares the files that a step left with the layers below it."""

import dataclasses
import filecmp
import os
import posixpath
import stat
import struct
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from verlforge.archive.entry import EPOCH, Entry, Kind, read_chunks
from verlforge.archive.layers import hidden_by, whiteout
from verlforge.core.errors import UserError
from verlforge.oci import merged
from verlforge.oci.layer.image_tree import BASE, ImageTree, in_tar_order, source_of
from verlforge.oci.steps.ownership import Ownership

_MOUNT_POINTS = ("dev", "proc", "etc/hosts")
_TIMESTAMP_HEADER = struct.Struct("<4sIII")  # Magic number, flags, the source's time and its size.


class Changes:
    def __init__(self, root: Path, tree: ImageTree, ownership: Ownership) -> None:
        self._root, self._tree, self._ownership = root, tree, ownership
        self._changed: dict[str, Entry] = {}
        self._removed: set[str] = set()
        self._folders: dict[str, Entry] = {}
        self._first_names: dict[tuple[int, int], str] = {}
        self._rewritten: set[str] = set()

    def entries(self, trees: Sequence[Path], handed_over: Collection[str]) -> list[Entry]:
        """`handed_over` are the paths whose owner has changed although the step left them alone."""
        forced = {str(up) for path in handed_over for up in (Path(path), *Path(path).parents)}
        self._compare("", merged.tops(trees), forced)
        self._fix_bytecode()
        entries = self._changed | {entry.path: entry for entry in map(whiteout, self._removed)}
        for path in list(entries):
            while (path := posixpath.dirname(path)) and path not in entries:
                entries[path] = self._folders.get(path) or self._tree.folder_entry(path)
        return in_tar_order(entries.values())

    def _compare(self, folder: str, below: Sequence[str], forced: Collection[str]) -> None:
        before, names = merged.children(below), sorted(os.listdir(self._root / folder))
        self._removed |= {posixpath.join(folder, name) for name in before.keys() - set(names)}
        for name in names:
            if (path := posixpath.join(folder, name)) in _MOUNT_POINTS:
                continue
            status, lower = os.lstat(self._root / path), before.get(name, [])
            old = os.lstat(lower[0]) if lower else None
            # An overlay copies a file up, with all folders above it, before it changes it.
            if old and _identity(old) == _identity(status) and path not in forced:
                continue
            if stat.S_ISSOCK(status.st_mode):  # Docker leaves them out too.
                self._removed |= {path} if lower else set()
                continue
            entry = self._entry(path, status)
            if not (lower and self._has_same_content(entry, lower[0])):
                self._rewritten.add(path)
            if path in self._rewritten or self._differs_otherwise(entry, status):
                self._add(entry, status)
            if entry.kind is Kind.FOLDER:
                self._folders[path] = entry
                self._compare(path, lower if old and stat.S_ISDIR(old.st_mode) else [], forced)

    def _entry(self, path: str, status: os.stat_result) -> Entry:
        file, inode = self._root / path, self._ownership.at(path)
        mode = stat.S_IMODE(inode.true_mode(status.st_mode))
        entry = Entry(path, Kind.FILE, mode, uid=inode.uid, gid=inode.gid)
        if hidden_by(path) or stat.S_ISFIFO(status.st_mode) or stat.S_ISCHR(status.st_mode):
            raise UserError(
                f"the step left /{path}. Its layer can hold no named pipe, no device, and no name "
                "that starts with .wh.",
                "remove it in the same step, or make it when the container starts.",
            )
        if stat.S_ISLNK(status.st_mode):
            return dataclasses.replace(
                entry, kind=Kind.SYMLINK, mode=0o777, target=os.readlink(file)
            )
        if not os.access(file, os.R_OK | os.X_OK * stat.S_ISDIR(status.st_mode)):
            inode.mode = mode  # The file's other names must still get it.
            file.chmod(mode & 0o777 | (0o700 if stat.S_ISDIR(status.st_mode) else 0o400))
        if stat.S_ISDIR(status.st_mode):
            return dataclasses.replace(entry, kind=Kind.FOLDER)
        return dataclasses.replace(entry, size=status.st_size, chunks=_content(file))

    def _has_same_content(self, entry: Entry, lower: str) -> bool:
        if os.path.islink(lower):
            return entry.target == os.readlink(lower)
        if entry.kind is Kind.FILE:
            return filecmp.cmp(self._root / entry.path, lower, shallow=False)
        return entry.kind is Kind.FOLDER and os.path.isdir(lower)

    def _differs_otherwise(self, entry: Entry, status: os.stat_result) -> bool:
        old, is_linked = self._tree.get(entry.path), entry.kind is Kind.FILE and status.st_nlink > 1
        is_same = old and (old.mode, old.uid, old.gid) == (entry.mode, entry.uid, entry.gid)
        return is_linked or not is_same

    def _add(self, entry: Entry, status: os.stat_result) -> None:
        if entry.kind is Kind.FILE and status.st_nlink > 1 and not source_of(entry.path):
            first = self._first_names.setdefault((status.st_dev, status.st_ino), entry.path)
            if first != entry.path:
                entry = dataclasses.replace(
                    entry, kind=Kind.HARDLINK, size=0, chunks=(), target=first
                )
        self._changed[entry.path] = entry

    def _fix_bytecode(self) -> None:
        """Bytecode holds its source's time, which is about to become that of all files."""
        for path in self._rewritten:
            for cached in self._tree.bytecode_of(path):
                if cached not in self._changed and self._is_file(cached):
                    self._removed.add(cached)
        for path, entry in list(self._changed.items()):
            if entry.kind is Kind.FILE and (source := source_of(path)):
                self._fix_header(entry, source)

    def _fix_header(self, entry: Entry, source: str) -> None:
        path, content = entry.path, (self._root / entry.path).read_bytes()
        if len(content) < _TIMESTAMP_HEADER.size:
            return
        magic, by_hash, time, size = _TIMESTAMP_HEADER.unpack_from(content)
        if by_hash:
            return
        listed = self._tree.get(source)
        if listed and listed.owner == BASE and source not in self._changed:
            # The base's files keep their own times in the image, so this bytecode would be stale.
            if path in self._rewritten:
                del self._changed[path]
            return
        status = os.lstat(self._root / source) if self._is_file(source) else None
        is_valid = status and (int(status.st_mtime) & 0xFFFFFFFF, status.st_size) == (time, size)
        header = _TIMESTAMP_HEADER.pack(magic, 0, EPOCH if is_valid else 0, size)
        self._changed[path] = dataclasses.replace(entry, chunks=_content(self._root / path, header))

    def _is_file(self, path: str) -> bool:
        """No link is followed, since it would lead to this machine's files."""
        steps = [self._root / up for up in (*reversed(Path(path).parents[:-1]), Path(path))]
        return not any(map(os.path.islink, steps)) and os.path.isfile(steps[-1])


def _identity(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ctime_ns, status.st_mtime_ns, status.st_mode


def _content(file: Path, new_start: bytes = b"") -> Iterator[bytes]:
    yield new_start
    with file.open("rb") as stream:
        stream.seek(len(new_start))
        yield from read_chunks(stream)
