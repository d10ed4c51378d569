"""A layer's file list, and the check that no two packages put different files at one path."""

import errno
import json
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from verlforge.archive.entry import Entry
from verlforge.core.errors import UserError

AWAITED_IDS = range(3_900_000_000, 3_901_000_000)
"""In a listing, these stand for the owners that no step has created yet. The layer has root."""
_SHOWN_CONFLICTS = 10
_COUNTERS = 1 << 22


class Listed(NamedTuple):
    path: str
    kind: str
    mode: int
    size: int
    content: str
    """A file's size and CRC-32, or a symbolic link's target. It is empty for a folder."""
    owner: str
    """The package that the path comes from."""
    uid: int = 0
    gid: int = 0

    @classmethod
    def of(cls, entry: Entry, content: str, owner: str) -> "Listed":
        kind = entry.kind.value
        return cls(entry.path, kind, entry.mode, entry.size, content, owner, entry.uid, entry.gid)


def read_listing(path: Path) -> Iterator[Listed]:
    with path.open(encoding="utf-8") as lines:
        yield from (Listed(*json.loads(line)) for line in lines)


def read_folders_and_links(path: Path) -> Iterator[Listed]:
    """Skips the lines of files unparsed. No path matches the test, since JSON escapes quotes."""
    with path.open(encoding="utf-8") as lines:
        yield from (Listed(*json.loads(line)) for line in lines if '", "file", ' not in line)


def read_named(path: Path, names: Collection[str]) -> Iterator[Listed]:
    """Parses only the whiteouts, and the lines of paths whose last part is one of `names`."""
    quoted = {json.dumps(name)[1:-1] for name in names}
    with path.open(encoding="utf-8") as lines:
        for line in lines:
            name = _quoted_path(line).rpartition("/")[2]
            if name in quoted or name.startswith(".wh."):
                yield Listed(*json.loads(line))


def _quoted_path(line: str) -> str:
    """A path may end in an escaped quote and a comma, but no kind starts with a comma."""
    end = line.find('", "')
    return line[2 : end + 3 if line[end + 4] == "," else end]


class Owners:
    """Remembers what each path holds, and collects the paths with conflicting contents."""

    def __init__(self) -> None:
        # A temporary database spills to disk, so memory does not grow with the files.
        self._database = sqlite3.connect("")
        self._database.execute(
            "CREATE TABLE claims (path PRIMARY KEY, content, owner) WITHOUT ROWID"
        )
        self._conflicts: list[str] = []

    def content_of(self, path: str) -> str | None:
        row = self._run("SELECT content FROM claims WHERE path = ?", path).fetchone()
        return row and str(row[0].decode(errors="surrogateescape"))

    def claim(self, listed: Listed) -> None:
        path, content, owner = listed.path, listed.content, listed.owner
        if self._run(
            "INSERT OR IGNORE INTO claims VALUES (?, ?, ?)", path, content, owner
        ).rowcount:
            return
        # Bytecode differs only where its source does, and the source's conflict is reported.
        if self.content_of(path) != content and "/__pycache__/" not in path:
            [first] = self._run("SELECT owner FROM claims WHERE path = ?", path).fetchone()
            self._conflicts.append(f"/{path}: {first.decode()} and {owner}")

    def _run(self, statement: str, *texts: str) -> sqlite3.Cursor:
        try:
            values = [text.encode(errors="surrogateescape") for text in texts]
            return self._database.execute(statement, values)
        except sqlite3.OperationalError as error:
            raise OSError(errno.ENOSPC, f"cannot write to the temporary folder: {error}") from error

    def check(self, stack_file: str) -> None:
        if not self._conflicts:
            return
        lines = self._conflicts[:_SHOWN_CONFLICTS]
        if more := len(self._conflicts) - len(lines):
            lines.append(f"and {more} more")
        raise UserError(
            "\n    ".join(["two packages own one path, with different content:", *lines]),
            f"in {stack_file}, drop one of the two packages, or list the path under `prune` for "
            "the package whose file you do not want.",
        )


def check_owners(listings: Sequence[Path], stack_file: str) -> None:
    """Counts the paths by their hashes first, so that only those which may recur are parsed."""

    def lines() -> Iterator[tuple[int, str]]:
        for listing in listings:
            with listing.open(encoding="utf-8") as opened:
                yield from ((hash(_quoted_path(line)) % _COUNTERS, line) for line in opened)

    counts, owners = bytearray(_COUNTERS), Owners()
    for counter, _ in lines():
        counts[counter] = 2 if counts[counter] else 1
    for counter, line in lines():
        if counts[counter] > 1:
            owners.claim(Listed(*json.loads(line)))
    owners.check(stack_file)
