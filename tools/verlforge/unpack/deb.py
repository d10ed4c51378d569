"""Reads Debian packages."""

from __future__ import annotations

import dataclasses
import email
from collections.abc import Iterator
from pathlib import Path
from typing import IO, cast

from debian.arfile import ArFile

from verlforge.unpack.compression import decompressed
from verlforge.unpack.entry import Entry, Kind, MalformedPackageError, file_entry, tar_entries

DPKG_INFO = "var/lib/dpkg/info"
_MERGED_INTO_USR = ("bin/", "sbin/", "lib/", "lib32/", "lib64/", "libx32/")


def control_files(deb: Path) -> dict[str, Entry]:
    """The package's control file, scripts and triggers, held in memory."""
    return {
        entry.path: file_entry(entry.path, b"".join(entry.chunks), entry.mode)
        for entry in _part(deb, "control.tar")
        if entry.kind is Kind.FILE
    }


def deb_entries(deb: Path) -> Iterator[Entry]:
    """The package's files, then dpkg's list of them."""
    listed = ["/."]
    for entry in _part(deb, "data.tar"):
        listed.append(f"/{entry.path}")
        yield _under_usr(entry)
    fields = email.message_from_bytes(b"".join(control_files(deb)["control"].chunks))
    suffix = f":{fields['Architecture']}" if fields["Multi-Arch"] == "same" else ""
    content = "".join(f"{path}\n" for path in listed).encode(errors="surrogateescape")
    yield file_entry(f"{DPKG_INFO}/{fields['Package']}{suffix}.list", content)


def _part(deb: Path, prefix: str) -> Iterator[Entry]:
    with deb.open("rb") as stream:
        for member in ArFile(fileobj=stream).getmembers():
            if member.name.startswith(prefix):
                yield from tar_entries(decompressed(member.name, cast("IO[bytes]", member)))
                return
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
