"""Leaves files out before they are packed, so that no layer has to hide another's."""

import csv
import io
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import translate

from verlforge.archive.entry import Entry, file_entry

# A whole architecture, so not `vmwgfx_drm.h`, nor a family such as `gfx9` or `gfx11-generic`.
_ARCHITECTURE = re.compile(r"gfx\d\d[0-9a-f]\w*|(?<![a-z])sm_?\d\d\w*")


@dataclass
class Pruner:
    paths: Sequence[str] = ()
    other_architectures_in: Sequence[str] = ()
    architectures: Sequence[str] = ()
    used: set[str] = field(default_factory=set)
    """The patterns that have matched a path."""

    def kept(self, entries: Iterable[Entry]) -> Iterator[Entry]:
        patterns = {text: _compiled(text) for text in [*self.paths, *self.other_architectures_in]}
        given_up: set[str] = set()
        for entry in entries:
            drop = False
            for text, pattern in patterns.items():
                if match := pattern.fullmatch(f"/{entry.path}"):
                    self.used.add(text)
                    drop |= text in self.paths or self._is_for_another_gpu(match["below"] or "")
                    if text in self.paths:
                        given_up.add(entry.path)
            if not drop:
                is_record = given_up and entry.path.endswith(".dist-info/RECORD")
                yield _record_without(entry, given_up) if is_record else entry

    def _is_for_another_gpu(self, path: str) -> bool:
        # MIOpen appends the number of compute units, as in gfx942130.db.
        named = [name.replace("_", "") for name in _ARCHITECTURE.findall(path)]
        wanted = [
            name.replace("_", "").removesuffix("a") if name.startswith("sm") else name
            for name in self.architectures
        ]
        return bool(named) and not any(ours in name for name in named for ours in wanted)


def _record_without(record: Entry, paths: set[str]) -> Entry:
    """Otherwise `pip uninstall` would delete the files of the package to which it gave way."""
    site = posixpath.dirname(posixpath.dirname(record.path))
    rows = csv.reader(b"".join(record.chunks).decode().splitlines())
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(
        row for row in rows if row and posixpath.normpath(f"{site}/{row[0]}") not in paths
    )
    return file_entry(record.path, text.getvalue().encode())


def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(translate(pattern).removesuffix(r"\Z") + "(?P<below>/.*)?")
