"""Streams entries into a layer's blob, descriptor and file list."""

import contextlib
import dataclasses
import json
from collections.abc import Iterable, Iterator
from typing import TextIO

from zlib_ng import zlib_ng

from verlforge.archive import tar
from verlforge.archive.entry import Entry, Kind, MalformedPackageError
from verlforge.oci.layer.gzip_members import GzipMembers, gzip_member
from verlforge.oci.layer.listing import AWAITED_IDS, Listed
from verlforge.oci.layer.owners import Owners
from verlforge.plan.image_specs import LayerOutputs
from verlforge.sandbox.trees import CHANGING_LAYERS, HIDING_LAYER

# Smaller files are compressed anew, because a gzip member of their own would take more space.
OWN_MEMBER_BYTES = 8 * 1024


@dataclasses.dataclass(frozen=True)
class PackedEntry(Entry):
    """A file that `packed` has compressed already."""

    member: bytes = b""
    crc32: int = 0


def packed(entry: Entry) -> bytes:
    """Gives a file's whole tar record as one gzip member."""
    return gzip_member(b"".join([tar.header(entry), *entry.chunks, tar.padding(entry)]))


class LayerWriter:
    def __init__(self, gzip: GzipMembers, listing: TextIO, may_hide: bool) -> None:
        self._may_hide, self._last_parent = may_hide, ""
        self.owners = Owners()
        self._gzip = gzip
        self._listing = listing

    def add(self, entries: Iterable[Entry], owner: str) -> None:
        for entry in entries:
            if "/.wh." in f"/{entry.path}" and not self._may_hide:
                raise MalformedPackageError(f"/{entry.path} would hide a file of a lower layer")
            self._add_parents(entry.path, owner)
            ordinary_folder = entry.kind is Kind.FOLDER and entry.mode == 0o755
            if not (ordinary_folder and self.owners.content_of(entry.path) == ""):
                self._write(entry, owner)

    def _add_parents(self, path: str, owner: str) -> None:
        parent = path.rpartition("/")[0]
        if parent and parent != self._last_parent and self.owners.content_of(parent) != "":
            self._add_parents(parent, owner)
            self._write(Entry(parent, Kind.FOLDER, 0o755), owner)
        self._last_parent = parent

    def _write(self, entry: Entry, owner: str) -> None:
        checksum = entry.crc32 if isinstance(entry, PackedEntry) else 0

        def summed() -> Iterator[bytes]:
            nonlocal checksum
            for chunk in entry.chunks:
                checksum = zlib_ng.crc32(chunk, checksum)
                yield chunk

        if entry.kind is not Kind.FOLDER and self.owners.content_of(entry.path) is not None:
            for _ in summed():  # A layer holds each path once, so a duplicate is only listed.
                pass
        elif isinstance(entry, PackedEntry):
            self._gzip.append(entry.member)
        else:
            self._gzip.compress(tar.header(_without_placeholders(entry)))
            if entry.deflated and entry.size >= OWN_MEMBER_BYTES:
                self._gzip.copy(entry.deflated, summed())
            else:
                for chunk in summed():
                    self._gzip.compress(chunk)
            self._gzip.compress(tar.padding(entry))
        is_file = entry.kind is Kind.FILE
        content = f"{entry.size}:{checksum:08x}" if is_file else self._link_content(entry)
        listed = Listed.of(entry, content, owner)
        self.owners.claim(listed)
        self._listing.write(listed.line())

    def _link_content(self, entry: Entry) -> str:
        if entry.kind is not Kind.HARDLINK:
            return entry.target
        if not (content := self.owners.content_of(entry.target)):
            raise MalformedPackageError(
                f"/{entry.path} is a hard link to /{entry.target}, which is absent or pruned"
            )
        return content


def _without_placeholders(entry: Entry) -> Entry:
    if entry.uid not in AWAITED_IDS and entry.gid not in AWAITED_IDS:
        return entry
    uid, gid = (0 if number in AWAITED_IDS else number for number in (entry.uid, entry.gid))
    return dataclasses.replace(entry, uid=uid, gid=gid)


@contextlib.contextmanager
def writing_layer(name: str, outputs: LayerOutputs) -> Iterator[LayerWriter]:
    with outputs.blob.open("wb") as blob, outputs.listing.open("w") as listing:
        gzip = GzipMembers(blob)
        yield LayerWriter(gzip, listing, may_hide=name in (HIDING_LAYER, *CHANGING_LAYERS))
        gzip.compress(tar.END_OF_ARCHIVE)
        gzip.end_member()
        descriptor = {
            "name": name,
            "digest": f"sha256:{gzip.compressed_hash.hexdigest()}",
            "diff_id": f"sha256:{gzip.plain_hash.hexdigest()}",
            "size": blob.tell(),
        }
    outputs.descriptor.write_text(json.dumps(descriptor))
