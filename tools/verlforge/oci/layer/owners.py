"""The check that no two packages put different files at one path."""

import contextlib
import errno
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path

from verlforge.core.errors import UserError
from verlforge.oci.layer.listing import Listed, read_chosen, read_paths

_SHOWN_CONFLICTS = 10
_BATCH = 1000
_SLOTS = 1 << 22


class Owners:
    """Remembers what each path holds, and collects the paths with conflicting contents."""

    def __init__(self) -> None:
        # A temporary database spills to disk, so memory does not grow with the files.
        self._database = sqlite3.connect("")
        self._database.execute("PRAGMA cache_size = -500")
        self._database.execute(
            "CREATE TABLE claims (path PRIMARY KEY, content, owner) WITHOUT ROWID"
        )
        self._latest: dict[str, tuple[str, str]] = {}
        """The claims that are not in the database yet."""
        self._stored = bytearray(_SLOTS // 4)
        """A path whose hash has no mark here is not in the database."""
        self._conflicts: list[str] = []

    def content_of(self, path: str) -> str | None:
        return claim[0] if (claim := self._claim_of(path)) else None

    def claim(self, listed: Listed) -> None:
        path, content, owner = listed.path, listed.content, listed.owner
        if not (first := self._claim_of(path)):
            self._latest[path] = content, owner
            if len(self._latest) == _BATCH:
                self._store_latest()
        # Bytecode differs only where its source does, and the source's conflict is reported.
        elif first[0] != content and "/__pycache__/" not in path:
            self._conflicts.append(f"/{path}: {first[1]} and {owner}")

    def _claim_of(self, path: str) -> tuple[str, str] | None:
        if path in self._latest or not self._stored[hash(path) % len(self._stored)]:
            return self._latest.get(path)
        query = "SELECT content, owner FROM claims WHERE path = ?"
        with _on_disk():
            row = self._database.execute(query, [_encoded(path)]).fetchone()
        return (row[0].decode(errors="surrogateescape"), row[1].decode()) if row else None

    def _store_latest(self) -> None:
        rows = ([*map(_encoded, (path, *claim))] for path, claim in self._latest.items())
        with _on_disk():
            self._database.executemany("INSERT INTO claims VALUES (?, ?, ?)", rows)
        for path in self._latest:
            self._stored[hash(path) % len(self._stored)] = 1
        self._latest.clear()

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


@contextlib.contextmanager
def _on_disk() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise OSError(errno.ENOSPC, f"cannot write to the temporary folder: {error}") from error


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def check_owners(listings: Sequence[Path], stack_file: str) -> None:
    """Marks the paths by their hashes first, so that only those which may recur are parsed."""
    seen, recurring, owners = bytearray(_SLOTS), set(), Owners()
    for paths in (batch for listing in listings for batch in read_paths(listing)):
        for path in paths:
            if seen[slot := hash(path) % _SLOTS]:
                recurring.add(path)
            seen[slot] = 1
    for listed in (listed for listing in listings for listed in read_chosen(listing, recurring)):
        owners.claim(listed)
    owners.check(stack_file)
