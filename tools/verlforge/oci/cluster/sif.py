"""Wraps a squashfs in the Singularity Image Format, version 1, as its one system partition."""

import shutil
import struct
import uuid

from verlforge.archive.entry import EPOCH
from verlforge.core.files import CHUNK_SIZE
from verlforge.plan.cluster_specs import SifSpec

_HEADER = struct.Struct("<32s10s3s3s16s8q")
_DESCRIPTOR = struct.Struct("<i?3I7q128s384s")
_LAUNCHER, _AMD64 = b"#!/usr/bin/env run-singularity\n", b"02"
_PAGE = 4096
_SLOTS = 48  # The free ones let `apptainer sign` and `apptainer overlay` add to the file.
_PARTITION, _FIRST_GROUP, _SQUASHFS, _PRIMARY_SYSTEM = 0x4004, 0xF0000001, 1, 2


def write_sif(spec: SifSpec) -> None:
    size, table = spec.squashfs.stat().st_size, _SLOTS * _DESCRIPTOR.size
    table_end = _PAGE + table
    start = table_end + -table_end % _PAGE
    padded = size + start - table_end
    identity = uuid.uuid5(uuid.NAMESPACE_URL, spec.digest.read_text().strip()).bytes
    header = _HEADER.pack(
        *(_LAUNCHER, b"SIF_MAGIC", b"01", _AMD64, identity, EPOCH, EPOCH),
        *(_SLOTS - 1, _SLOTS, _PAGE, table, table_end, padded),
    )
    descriptor = _DESCRIPTOR.pack(
        *(_PARTITION, True, 1, _FIRST_GROUP, 0, start, size, padded, EPOCH, EPOCH, 0, 0, b""),
        struct.pack("<2i3s", _SQUASHFS, _PRIMARY_SYSTEM, _AMD64),
    )
    with spec.output.open("wb") as output, spec.squashfs.open("rb") as squashfs:
        output.write((header.ljust(_PAGE, b"\0") + descriptor).ljust(start, b"\0"))
        shutil.copyfileobj(squashfs, output, CHUNK_SIZE)
