"""An image's files, as a container would see them."""

import os
import posixpath
import stat
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from verlforge.oci import merged

_MOST_LINKS = 40


class Node(NamedTuple):
    tree: str
    mode: int
    size: int


def walk(tree: str, folder: str = "") -> Iterator[tuple[str, Node]]:
    with os.scandir(tree + folder) as children:
        for child in sorted(children, key=lambda child: child.name):
            path, status = f"{folder}/{child.name}", child.stat(follow_symlinks=False)
            yield path, Node(tree, status.st_mode, status.st_size)
            if stat.S_ISDIR(status.st_mode):
                yield from walk(tree, path)


class Files:
    """Paths are absolute in the image. Links are followed inside it, never out to this machine."""

    def __init__(self, trees: Sequence[Path]) -> None:
        self.nodes: dict[str, Node] = {}
        self._add("", merged.tops(trees))
        self._children: dict[str, list[str]] = {}
        for path in self.nodes:
            self._children.setdefault(posixpath.dirname(path), []).append(path)

    def _add(self, folder: str, in_trees: Sequence[str]) -> None:
        for name, found in merged.children(in_trees).items():
            path, status = f"{folder}/{name}", os.lstat(found[0])
            tree = sys.intern(found[0].removesuffix(path))
            self.nodes[path] = Node(tree, status.st_mode, status.st_size)
            if stat.S_ISDIR(status.st_mode):
                self._add(path, found)

    def regular(self) -> Iterator[tuple[str, Node]]:
        return ((path, node) for path, node in self.nodes.items() if stat.S_ISREG(node.mode))

    def link_target(self, path: str) -> str | None:
        node = self.nodes.get(path)
        return os.readlink(node.tree + path) if node and stat.S_ISLNK(node.mode) else None

    def resolve(self, path: str) -> str | None:
        """Returns the path with all links resolved, or None if it does not exist."""
        current, pending, links = "", path.split("/")[::-1], 0
        while pending:
            name = pending.pop()
            if name == "..":
                current = current.rpartition("/")[0]
            elif name not in ("", "."):
                if (step := f"{current}/{name}") not in self.nodes or links > _MOST_LINKS:
                    return None
                if (target := self.link_target(step)) is None:
                    current = step
                else:
                    current, links = "" if target.startswith("/") else current, links + 1
                    pending += target.split("/")[::-1]
        return current or "/"

    def children(self, folder: str) -> list[str]:
        return sorted(self._children.get(self.resolve(folder) or "", []))

    def below(self, folder: str) -> Iterator[str]:
        for child in self.children(folder):
            yield child
            if stat.S_ISDIR(self.nodes[child].mode):
                yield from self.below(child)

    def on_host(self, path: str) -> Path | None:
        """Where a regular file's content lies."""
        real = self.resolve(path) or ""
        node = self.nodes.get(real)
        return Path(node.tree + real) if node and stat.S_ISREG(node.mode) else None

    def text(self, path: str) -> str:
        """Empty if there is no such file."""
        file = self.on_host(path)
        return file.read_text(encoding="utf-8", errors="replace") if file else ""
