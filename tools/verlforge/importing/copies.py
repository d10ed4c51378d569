"""Translates COPY and ADD, and remembers which file of the workspace each path came from."""

import os
import posixpath
import re
import stat
import tarfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from verlforge.archive.entry import plain_mode
from verlforge.importing.context import Context, escaped, is_excluded
from verlforge.importing.options import UntranslatableError
from verlforge.importing.settings import literal
from verlforge.importing.system import System


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def absolute(folder: str, path: str) -> str:
    return "/" + posixpath.normpath(posixpath.join(folder, path)).lstrip("/")


@dataclass(frozen=True)
class Copy:
    source: Path
    destination: str
    mode: str = ""
    owner: str = ""
    exclude: Sequence[str] = ()

    def source_of(self, path: str) -> Path | None:
        """Returns the file or folder that this puts at a path of the image."""
        if not is_within(path, self.destination):
            return None
        if (below := posixpath.relpath(path, self.destination)) == ".":
            return self.source
        is_there = os.path.lexists(self.source / below) and not is_excluded(self.exclude, below)
        return self.source / below if is_there else None


@dataclass
class Copies:
    context: Context
    base: System
    folders: set[str] = field(default_factory=set)
    """The folders that the Dockerfile has made so far."""
    _copies: list[Copy] = field(default_factory=list)

    def source_of(self, path: str, mounts: Sequence[Copy] = ()) -> Path | None:
        found = (copy.source_of(path) for copy in reversed([*self._copies, *mounts]))
        return next(filter(None, found), None)

    def is_folder(self, path: str) -> bool:
        source = self.source_of(path)
        made = [*self.folders, *(posixpath.dirname(copy.destination) for copy in self._copies)]
        is_made = any(is_within(folder, path) for folder in made)
        return is_made or self.base.is_folder(path) or bool(source and source.is_dir())

    def planned(self, pattern: str, wanted: Copy, *, into: bool, unpacks: bool) -> list[Copy]:
        """Returns the copies for one source. `wanted` has the destination and the flags."""
        if re.match(r"\w+://|git@", pattern):
            raise UntranslatableError(
                "A stack does not download into a folder. Save it in the workspace and list it "
                "under `copy`, or make it a native package with `source.url` or `source.git`."
            )
        if not (sources := self.context.matches(pattern)) and not re.search(r"[*?\[]", pattern):
            raise UntranslatableError(
                f"The build context has no {pattern}, or .dockerignore leaves it out. If the "
                "context is another folder, import again with --context."
            )
        found = []
        for source in sources:
            self.context.label(source)
            if source.is_dir():
                exclude = [*self.context.ignored_in(source), *wanted.exclude]
                found.append(replace(wanted, source=source, exclude=exclude))
            elif unpacks and tarfile.is_tarfile(source):
                raise UntranslatableError(
                    "`copy` unpacks no archive. Unpack it in the workspace, and copy that folder."
                )
            elif not is_excluded(wanted.exclude, source.name):
                is_folder = into or self.is_folder(wanted.destination)
                path = absolute(wanted.destination, source.name if is_folder else ".")
                found.append(replace(wanted, source=source, destination=path, exclude=()))
        return found

    def add(self, copy: Copy) -> None:
        """Later files replace earlier ones, so that no two entries have the same path."""
        kept = [each for old in self._copies for each in self._beside(old, copy)]
        clashes = copy.destination in {each.destination for each in kept}
        self._copies = kept if clashes else [*kept, copy]
        for child in self._children(copy) if clashes else ():
            self.add(child)

    def _beside(self, old: Copy, new: Copy) -> Iterator[Copy]:
        if not old.source.is_dir():
            if not new.source_of(old.destination):
                yield old
        elif not (
            new.source_of(old.destination) == old.source and old.exclude == self._at(new, old)
        ):
            replaced = [escaped(path) for path in _files_in_both(old, new)]
            yield replace(old, exclude=[*old.exclude, *replaced])

    def _at(self, outer: Copy, inner: Copy) -> list[str]:
        """Returns what `outer` leaves out of the folder that `inner` copies."""
        return Context(outer.source, outer.source, outer.exclude).ignored_in(inner.source)

    def _children(self, copy: Copy) -> Iterator[Copy]:
        own = Context(copy.source, copy.source, copy.exclude)
        for child in own.matches("*") if copy.source.is_dir() else ():
            exclude = own.ignored_in(child) if child.is_dir() else []
            path = absolute(copy.destination, child.name)
            yield replace(copy, source=child, destination=path, exclude=exclude)

    def _with_own_modes(self, copy: Copy) -> list[Copy]:
        """Docker keeps a file's mode, and `copy` makes it 644 or 755 unless it is given one."""
        if copy.mode or copy.source.is_symlink():
            return [copy]
        if copy.source.is_dir():
            inside = (
                each for child in self._children(copy) for each in self._with_own_modes(child)
            )
            return [copy, *(each for each in inside if each.mode)]
        mode = stat.S_IMODE(copy.source.stat().st_mode)
        is_usual = mode & ~stat.S_IWGRP == plain_mode(mode)  # Many systems have the umask 002.
        return [copy if is_usual else replace(copy, mode=f"{mode:03o}")]

    def as_key(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for copy in (each for whole in self._copies for each in self._with_own_modes(whole)):
            more = {"mode": copy.mode, "owner": copy.owner, "exclude": list(copy.exclude)}
            more, label = {k: v for k, v in more.items() if v}, self.context.label(copy.source)
            found[literal(copy.destination)] = {"source": label, **more} if more else label
        return found


def _files_in_both(old: Copy, new: Copy) -> Iterator[str]:
    """Yields paths below the destination of `old`."""

    def shared(path: str) -> Iterator[str]:
        ours, theirs = old.source_of(path), new.source_of(path)
        if not (ours and theirs):
            return
        if ours.is_dir() and theirs.is_dir() and not ours.is_symlink():
            for name in sorted(os.listdir(ours)):
                yield from shared(absolute(path, name))
        elif path != old.destination:
            yield posixpath.relpath(path, old.destination)

    return shared(max(old.destination, new.destination, key=len))
