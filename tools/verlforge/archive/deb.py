"""Reads Debian packages."""

import dataclasses
import email
import io
import os
import re
from collections.abc import Buffer, Iterator
from pathlib import Path
from typing import BinaryIO

from verlforge.archive.compression import decompressed
from verlforge.archive.entry import Entry, Kind, MalformedPackageError, file_entry
from verlforge.archive.limits import check_fits_memory, limited_tar_entries

DPKG_INFO = "var/lib/dpkg/info"
AR_MAGIC = b"!<arch>\n"
_AR_HEADER = re.compile(rb"([ -~]{16}).{32}(\d+) *`\n")
_AR_HEADER_SIZE = 60
_MERGED_INTO_USR = ("bin/", "sbin/", "lib/", "lib32/", "lib64/", "libx32/")


def control_files(deb: Path) -> dict[str, Entry]:
    """The package's control file, scripts and triggers, held in memory."""
    files, size = {}, 0
    for entry in _part(deb, "control.tar"):
        if entry.kind is Kind.FILE:
            check_fits_memory("control.tar", size := size + entry.size)
            files[entry.path] = file_entry(entry.path, b"".join(entry.chunks), entry.mode)
    return files


def deb_entries(deb: Path) -> Iterator[Entry]:
    """The package's files, then dpkg's list of them."""
    listed = ["/."]
    for entry in _part(deb, "data.tar"):
        listed.append(f"/{entry.path}")
        yield _under_usr(entry)
        if entry.kind is Kind.FOLDER and f"{entry.path}/" in _MERGED_INTO_USR:
            # Before Debian 13 and Ubuntu 24.04 the installer made these links itself.
            yield Entry(entry.path, Kind.SYMLINK, 0o777, target=f"usr/{entry.path}")
    fields = email.message_from_bytes(b"".join(control_files(deb)["control"].chunks))
    suffix = f":{fields['Architecture']}" if fields["Multi-Arch"] == "same" else ""
    content = "".join(f"{path}\n" for path in listed).encode(errors="surrogateescape")
    yield file_entry(f"{DPKG_INFO}/{fields['Package']}{suffix}.list", content)


class _Member(io.RawIOBase):
    """The next `size` bytes of a stream. python-debian's own member cannot feed zlib-ng."""

    def __init__(self, stream: BinaryIO, size: int) -> None:
        self._stream, self._start, self._size = stream, stream.tell(), size

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origin = self._stream.tell() if whence == os.SEEK_CUR else self._start
        return self._stream.seek(origin + offset) - self._start

    def readinto(self, buffer: Buffer) -> int:
        view = memoryview(buffer)
        data = self._stream.read(max(0, min(len(view), self._size - self.tell())))
        view[: len(data)] = data
        return len(data)


def _part(deb: Path, prefix: str) -> Iterator[Entry]:
    with deb.open("rb") as stream:
        stream.seek(len(AR_MAGIC))
        while header := _AR_HEADER.fullmatch(stream.read(_AR_HEADER_SIZE)):
            name, size = header[1].decode().rstrip("/ "), int(header[2])
            if name.startswith(prefix):
                member = decompressed(name, io.BufferedReader(_Member(stream, size)))
                yield from limited_tar_entries(member, deb.stat().st_size)
                return
            stream.seek(size + size % 2, os.SEEK_CUR)
    raise MalformedPackageError(f"it has no {prefix}")


def _under_usr(entry: Entry) -> Entry:
    """Older packages install into /lib or /bin, which are now links into /usr."""
    if f"{entry.path}/" in _MERGED_INTO_USR and entry.kind is not Kind.FOLDER:
        return entry
    if entry.kind is Kind.HARDLINK and entry.target.startswith(_MERGED_INTO_USR):
        entry = dataclasses.replace(entry, target=f"usr/{entry.target}")
    if f"{entry.path}/".startswith(_MERGED_INTO_USR):
        entry = dataclasses.replace(entry, path=f"usr/{entry.path}")
    return entry
