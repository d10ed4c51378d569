"""Reads an image's unpacked layers as an overlay mount shows them, without mounting them."""

import os
import stat
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from verlforge.archive.entry import Entry
from verlforge.archive.tree import path_entries

_MOST_LINKS = 40


def children(folders: Sequence[str]) -> dict[str, list[str]]:
    """Lists one folder of the image. It and each child are given by their paths in the trees.

    The topmost path is the first. Only a folder has several.
    """
    found: dict[str, list[str]] = {}
    closed = set()
    for folder in folders:
        for child in os.scandir(folder):
            if child.name in closed:
                continue
            if child.is_dir(follow_symlinks=False):
                found.setdefault(child.name, []).append(child.path)
                continue
            closed.add(child.name)
            # A tree holds no other special file than the whiteouts.
            if child.is_file(follow_symlinks=False) or child.is_symlink():
                found.setdefault(child.name, [child.path])
    return dict(sorted(found.items()))


def tops(trees: Sequence[Path]) -> list[str]:
    """Returns the image's root folder, as `children` takes it."""
    return [str(tree) for tree in reversed(trees)]


def followed(path: str, link_target: Callable[[str], str | None]) -> str | None:
    """Resolves the links in a path that need not exist, or returns None if they make a loop.

    The result, and what `link_target` is given, are relative to the image's root.
    """
    current, pending, links = "", path.split("/")[::-1], 0
    while pending and links <= _MOST_LINKS:
        if (name := pending.pop()) == "..":
            current = current.rpartition("/")[0]
        elif name not in ("", "."):
            if (target := link_target(step := os.path.join(current, name))) is None:
                current = step
            else:
                current, links = "" if target.startswith("/") else current, links + 1
                pending += target.split("/")[::-1]
    return None if pending else current


def text_of(trees: Sequence[Path], path: str) -> str:
    """Returns a file's text, or nothing if the image has no such file."""
    found = _followed(trees, path)
    return Path(found[0]).read_text("utf-8", "replace") if _is(found, stat.S_IFREG) else ""


def folder_entries(trees: Sequence[Path], folder: str, prefix: str) -> Iterator[Entry]:
    """Yields the files and links below a folder, with `prefix` in place of its path."""

    def below(paths: Sequence[str], name: str) -> Iterator[Entry]:
        if _is(paths, stat.S_IFDIR):
            for child, found in children(paths).items():
                yield from below(found, f"{name}/{child}")
        else:
            yield from path_entries(Path(paths[0]), name)

    if _is(top := _followed(trees, folder), stat.S_IFDIR):
        yield from below(top, prefix)


def _followed(trees: Sequence[Path], path: str) -> list[str]:
    def located(plain: str) -> list[str]:
        found = children(tops(trees)).get(plain.partition("/")[0], [])
        for name in plain.split("/")[1:]:
            found = children(found).get(name, []) if _is(found, stat.S_IFDIR) else []
        return found

    def link_target(step: str) -> str | None:
        return os.readlink(found[0]) if _is(found := located(step), stat.S_IFLNK) else None

    return located(followed(path, link_target) or "")


def _is(paths: Sequence[str], kind: int) -> bool:
    return bool(paths) and stat.S_IFMT(os.lstat(paths[0]).st_mode) == kind
