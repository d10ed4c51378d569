"""Leaves files out before they are packed, so that no layer has to hide them later."""

import csv
import io
import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from fnmatch import translate

from verlforge.archive.entry import Entry, file_entry
from verlforge.plan.image_specs import Prune

# This matches a full architecture, but not `vmwgfx_drm.h` or a family such as `gfx11-generic`.
_ARCHITECTURE = re.compile(r"gfx\d\d[0-9a-f]\w*|(?:(?<![a-z])sm_?|Sm)(?P<major>\d\d?)\d(?!\d)")


@dataclass
class Pruner:
    rules: Prune
    used: set[str] = field(default_factory=set)
    """The patterns that have matched a path."""

    def kept(self, entries: Iterable[Entry]) -> Iterator[Entry]:
        paths = self.rules.paths
        patterns = {text: _compiled(text) for text in [*paths, *self.rules.other_architectures_in]}
        pruned: set[str] = set()
        for entry in entries:
            drop = False
            for text, pattern in patterns.items():
                if match := pattern.fullmatch(f"/{entry.path}"):
                    self.used.add(text)
                    drop |= text in paths or self._is_for_another_gpu(match["below"] or "")
                    if text in paths:
                        pruned.add(entry.path)
            if not drop:
                is_record = pruned and entry.path.endswith(".dist-info/RECORD")
                yield _record_without(entry, pruned) if is_record else entry

    def _is_for_another_gpu(self, path: str) -> bool:
        named = list(_ARCHITECTURE.finditer(path))
        wanted = [*filter(None, map(_ARCHITECTURE.match, self.rules.architectures))]
        return bool(named) and not any(_may_run(name, ours) for name in named for ours in wanted)


def _may_run(named: re.Match[str], gpu: re.Match[str]) -> bool:
    # NVIDIA's code may run on other GPUs of its major version, as sm_100f does on sm_103.
    if gpu["major"]:
        return named["major"] == gpu["major"]
    # MIOpen appends the number of compute units, as in gfx942130.db.
    return gpu[0] in named[0]


def _record_without(record: Entry, paths: set[str]) -> Entry:
    """Drops pruned paths from a RECORD, or `pip uninstall` would delete another package's files."""
    site = posixpath.dirname(posixpath.dirname(record.path))
    rows = csv.reader(b"".join(record.chunks).decode().splitlines())
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(
        row for row in rows if row and posixpath.normpath(f"{site}/{row[0]}") not in paths
    )
    return file_entry(record.path, text.getvalue().encode())


def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(translate(pattern).removesuffix(r"\Z") + "(?P<below>/.*)?")
