"""What the layers so far hold, from their file lists. It has the true owners and modes."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from verlforge.archive.entry import Entry, Kind
from verlforge.archive.layers import hidden_by
from verlforge.core.errors import UserError
from verlforge.oci.layer.listing import Listed, read_listing
from verlforge.oci.merged import followed

BASE, STACK, COPY, RUN = "the base", "the stack", "copy", "run"
"""What a listing names in place of a package."""
_BYTECODE = re.compile(r"(.*?)__pycache__/([^/]+?)\.[a-z]+-?\d[^/]*\.pyc")


class ImageTree:
    """Paths are relative to the image's root."""

    def __init__(self, listings: Iterable[Path] = ()) -> None:
        self._paths = {"": Listed("", Kind.FOLDER.value, 0o755, 0, "", "")}
        self._children: dict[str, set[str]] = defaultdict(set)
        for listing in listings:
            for listed in read_listing(listing):
                self.add(listed)

    def __iter__(self) -> Iterator[Listed]:
        return iter(self._paths.values())

    def get(self, path: str) -> Listed | None:
        return self._paths.get(path)

    def is_folder(self, path: str) -> bool:
        return (listed := self.get(path)) is not None and listed.kind == Kind.FOLDER.value

    def is_own_folder(self, path: str) -> bool:
        """Says whether the stack made a folder, rather than a package or the base."""
        return self.is_folder(path) and self._paths[path].owner in (STACK, COPY, RUN)

    def add(self, listed: Listed) -> None:
        if hidden := hidden_by(path := listed.path):
            self._remove(hidden)
            return
        if self.is_folder(path) and listed.kind == Kind.FOLDER.value:
            listed = listed._replace(owner=self._paths[path].owner)  # It is its first maker's.
        else:
            self._remove(path)
        self._paths[path] = listed
        self._children[path.rpartition("/")[0]].add(path)

    def _remove(self, path: str) -> None:
        if self._paths.pop(path, None):
            for child in self._children.pop(path, ()):
                self._remove(child)

    def resolve(self, path: str, where: str, follow_last: bool = True) -> str:
        """Returns where something at `path` would land. All that is above it can be a folder."""
        folder, name = (path, "") if follow_last else posixpath.split(path)
        if (real := followed(folder, self._link_target)) is None:
            raise UserError(
                f"{where}: the links on the way to /{path.lstrip('/')} make a loop.",
                "choose another path, or correct the link.",
            )
        above = real = posixpath.join(real, name) if name else real
        while above := above.rpartition("/")[0]:
            self.require_no_file(above, where)
        return real

    def require_no_file(self, path: str, where: str) -> None:
        if (listed := self.get(path)) and not self.is_folder(path):
            raise UserError(
                f"{where}: /{path} must be a folder, but it is a file from {listed.owner}.",
                "choose another path.",
            )

    def _link_target(self, path: str) -> str | None:
        listed = self.get(path)
        return listed.content if listed and listed.kind == Kind.SYMLINK.value else None

    def folder_entry(self, path: str) -> Entry:
        """Repeats a folder as it is, since a layer would otherwise reset its mode and owner."""
        listed = self._paths[path]
        return Entry(path, Kind.FOLDER, listed.mode, uid=listed.uid, gid=listed.gid)

    def bytecode_of(self, source: str) -> list[str]:
        """All files have one time, so Python would take it for that of a new source of its size."""
        if not source.endswith(".py"):
            return []
        cached = self._children.get(posixpath.join(posixpath.dirname(source), "__pycache__"), ())
        start = f"/{posixpath.basename(source).removesuffix('py')}"
        return [p for p in cached if start in p and source_of(p) == source and p in self._paths]


def source_of(bytecode: str) -> str | None:
    match = _BYTECODE.fullmatch(bytecode) if bytecode.endswith(".pyc") else None
    return f"{match[1]}{match[2]}.py" if match else None


def in_tar_order(entries: Iterable[Entry]) -> list[Entry]:
    return sorted(entries, key=lambda entry: entry.path.split("/"))
