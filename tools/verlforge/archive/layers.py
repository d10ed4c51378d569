"""Flattens the layers of another image, whose upper layers may hide and replace files."""

import os
import posixpath
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from verlforge.archive.entry import Entry, Kind, MalformedPackageError, file_entry
from verlforge.archive.tree import TreeWriter
from verlforge.core.files import remove_tree

_WHITEOUT = ".wh."
_OPAQUE = ".wh..wh..opq"


def whiteout(path: str) -> Entry:
    """The entry with which a layer hides a file or folder of those below."""
    folder, name = posixpath.split(path)
    return file_entry(posixpath.join(folder, _WHITEOUT + name), b"")


def hidden_by(path: str) -> str | None:
    """Returns the path that a whiteout hides, or None for any other entry."""
    folder, slash, name = path.rpartition("/")
    return folder + slash + name.removeprefix(_WHITEOUT) if name.startswith(_WHITEOUT) else None


class OverlayWriter(TreeWriter):
    """Writes one layer for an overlay mount, whose whiteouts are devices with the number 0."""

    def write(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            if hidden := hidden_by(entry.path):
                self._make_folder(posixpath.dirname(hidden))
                os.mknod(f"{self._base}/{hidden}", stat.S_IFCHR, 0)  # It needs no privilege.
            else:
                super().write([entry])


class LayerStacker(TreeWriter):
    """Applies layers in turn, so that the folder holds the files that a container would see."""

    def link_all(self, tree: Path, folder: str = "") -> None:
        """Hard-links another tree's files. That is safe because no file is changed in place."""
        for child in os.scandir(tree / folder):
            path = posixpath.join(folder, child.name)
            if child.is_dir(follow_symlinks=False):
                self.write([Entry(path, Kind.FOLDER, child.stat().st_mode)])
                self.link_all(tree, path)
            else:
                os.link(child.path, f"{self._base}/{path}", follow_symlinks=False)

    def stack(self, layer: Iterable[Entry]) -> None:
        self.write(self._clearing_paths(layer))

    def _clearing_paths(self, layer: Iterable[Entry]) -> Iterator[Entry]:
        own = {""}  # A whiteout hides only what lower layers hold.
        for entry in layer:
            folder, name = posixpath.split(entry.path)
            if name == _OPAQUE:
                self._empty(folder, own)
            elif name.startswith(_WHITEOUT):
                if (hidden := name.removeprefix(_WHITEOUT)) in ("", ".", ".."):
                    raise MalformedPackageError(f"/{entry.path} hides no file")
                self._hide(posixpath.join(folder, hidden), own)
            else:
                self._claim_folder(entry.path if entry.kind is Kind.FOLDER else folder, own)
                if entry.kind is not Kind.FOLDER:
                    self._remove(entry.path)
                    own.add(entry.path)
                yield entry

    def _claim_folder(self, folder: str, own: set[str]) -> None:
        if folder not in own:
            self._claim_folder(posixpath.dirname(folder), own)
            if folder not in self._folders:
                self._remove(folder)
            own.add(folder)

    def _hide(self, path: str, own: set[str]) -> None:
        if path in own:
            self._empty(path, own)
        else:
            self._remove(path)

    def _empty(self, folder: str, own: set[str]) -> None:
        if folder in self._folders:
            for name in os.listdir(f"{self._base}/{folder}"):
                self._hide(posixpath.join(folder, name), own)

    def _remove(self, path: str) -> None:
        whole = Path(f"{self._base}/{path}")
        if path in self._folders:
            for parent, _, _ in os.walk(whole):
                self._folders.remove(os.path.relpath(parent, self._base))
            remove_tree(whole)
        elif posixpath.dirname(path) in self._folders:  # This never follows a link.
            whole.unlink(missing_ok=True)
