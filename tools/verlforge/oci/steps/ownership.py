"""The owners that a step's files would have if its sandbox had more than one user."""

from __future__ import annotations

import posixpath
import stat
from collections.abc import Iterator
from dataclasses import dataclass, field

from verlforge.archive.entry import Kind
from verlforge.archive.tree import unpacked_mode
from verlforge.oci.layer.image_tree import ImageTree


@dataclass
class Inode:
    uid: int
    gid: int
    passes_group: bool = False
    """A folder with the setgid bit gives its group to new files."""
    mode: int | None = None
    """The true mode, if unpacking the file changed it, as it does with the setuid bit."""
    origin: str | None = None
    """The folder of the lower layers whose files this one holds."""
    children: dict[str, Inode | None] = field(default_factory=dict)
    """None marks a name whose file was removed."""

    def true_mode(self, on_disk: int) -> int:
        """Takes and gives a whole `st_mode`."""
        is_folder, mode = stat.S_ISDIR(on_disk), stat.S_IMODE(on_disk)
        if self.mode is not None and mode == unpacked_mode(self.mode, is_folder):
            mode = self.mode
        return stat.S_IFMT(on_disk) | mode | stat.S_ISGID * (is_folder and self.passes_group)


class Ownership:
    """Mirrors the step's file system. A file that no layer lists belongs to the step's user."""

    def __init__(self, tree: ImageTree, uid: int, gid: int) -> None:
        self._tree, self.uid, self.gid = tree, uid, gid
        self._root = Inode(0, 0, origin="")

    def at(self, path: str) -> Inode:
        """Takes an existing path that is relative to the root, and has no link above it."""
        inode = self._root
        for name in filter(None, path.split("/")):
            inode = inode.children.get(name) or self._first_seen(inode, name)
        return inode

    def put(self, path: str, inode: Inode | None) -> None:
        folder, name = posixpath.split(path)
        self.at(folder).children[name] = inode

    def seen(self, folder: str = "") -> Iterator[tuple[str, Inode]]:
        for name, inode in self.at(folder).children.items():
            if inode:
                yield (path := posixpath.join(folder, name)), inode
                yield from self.seen(path) if inode.children else ()

    def load(self, path: str) -> None:
        """Makes a file of the lower layers `seen`, unless the step has removed it."""
        inode: Inode | None = self._root
        for name in path.split("/"):
            if inode and name not in inode.children and inode.origin is not None:
                self._first_seen(inode, name)
            inode = inode.children.get(name) if inode else None

    def _first_seen(self, folder: Inode, name: str) -> Inode:
        listed = None
        if folder.origin is not None and name not in folder.children:
            listed = self._tree.get(posixpath.join(folder.origin, name))
        if listed:
            inode, is_folder = Inode(listed.uid, listed.gid), listed.kind == Kind.FOLDER.value
            if is_folder:
                inode.origin, inode.passes_group = listed.path, bool(listed.mode & stat.S_ISGID)
            if listed.mode != unpacked_mode(listed.mode, is_folder):
                inode.mode = listed.mode
        else:
            gid = folder.gid if folder.passes_group else self.gid
            inode = Inode(self.uid, gid, folder.passes_group)
        folder.children[name] = inode
        return inode
