"""Limits that no real archive exceeds. Declared sizes are checked before any content is read."""

import zipfile
from collections.abc import Iterator
from typing import IO

from verlforge.archive.entry import Entry, Kind, MalformedPackageError, read_chunks, tar_entries

MAX_ENTRIES = 2_000_000
MAX_BYTES = 256 * 10**9
MAX_RATIO = 200
RATIO_APPLIES_FROM = 16 * 10**9
MAX_BYTES_IN_MEMORY = 256 * 10**6


class Allowance:
    """Counts the entries and bytes of one archive, and raises when they exceed a limit."""

    def __init__(self, archive_bytes: int) -> None:
        self._archive_bytes = archive_bytes
        self._entries = self._bytes = 0

    def take(self, size: int) -> None:
        self._entries, self._bytes = self._entries + 1, self._bytes + size
        if self._entries > MAX_ENTRIES:
            raise MalformedPackageError(f"it has over {MAX_ENTRIES:,} entries")
        if self._bytes > MAX_BYTES:
            raise MalformedPackageError(f"it holds over {MAX_BYTES // 10**9} GB")
        if self._bytes > max(RATIO_APPLIES_FROM, MAX_RATIO * self._archive_bytes):
            raise MalformedPackageError(
                f"it holds over {RATIO_APPLIES_FROM // 10**9} GB, "
                f"and over {MAX_RATIO} times its own size"
            )


def limited_tar_entries(stream: IO[bytes], archive_bytes: int) -> Iterator[Entry]:
    """Reads a tar stream within the limits. `archive_bytes` is its size when compressed."""
    allowance = Allowance(archive_bytes)
    for entry in tar_entries(stream):
        allowance.take(entry.size if entry.kind is Kind.FILE else 0)
        yield entry


def check_fits_memory(name: str, size: int) -> None:
    if size > MAX_BYTES_IN_MEMORY:
        raise MalformedPackageError(
            f"{name} must be read whole, and has over {MAX_BYTES_IN_MEMORY // 10**6} MB"
        )


def whole_member(archive: zipfile.ZipFile, name: str) -> bytes:
    check_fits_memory(name, archive.getinfo(name).file_size)
    with archive.open(name) as stream:
        return b"".join(read_chunks(stream))  # A single read would inflate all that is there.


def whole_content(entry: Entry) -> bytes:
    check_fits_memory(entry.path, entry.size)
    return b"".join(entry.chunks)
