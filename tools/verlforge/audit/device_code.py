"""Reads which GPUs a library has code for, and says which GPUs such code runs on."""

import mmap
import re
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

import zstandard

from verlforge.audit import amd_targets, elf

_Bytes = bytes | mmap.mmap
_FATBIN_MAGIC = struct.pack("<I", 0xBA55ED50)
_FATBIN = struct.Struct("<6xHQ")  # The header's size, and that of the entries after it.
_FATBIN_ENTRY = struct.Struct("<H2xIQ12xI8xQ")  # Kind, the two sizes, architecture and flags.
_FATBIN_KINDS = {1: "compute", 2: "sm", 8: "compute"}  # PTX, machine code, and IR to be linked.
_FATBIN_CODE = {1: rb"\.(entry|func)", 2: rb"\.text\.", 8: b""}
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_SMALL_BYTES = 4096
_FATBIN_SUFFIXES = {0x100000: "a", 0x200000: "f"}
_BUNDLE_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
_ANY_BUNDLE = re.compile(re.escape(_BUNDLE_MAGIC) + rb"|CCOB[\x01-\x03]\x00[\x00\x01]\x00")
_COMPRESSED_HEADERS = {1: "<4x8x", 2: "<I4x8x", 3: "<Q8x8x"}  # From version 2, the whole size.
_TABLE_BYTES = 1 << 16
_ELF_HEADER_BYTES = 64


class UnreadableCodeError(Exception):
    """The device code does not follow a format that we know."""


def targets_in(library: Path, vendor: str) -> set[str]:
    """Returns the library's targets, such as sm_90a, compute_80 (PTX) or gfx942:xnack-."""
    name, read = (".nv_fatbin", cuda_targets) if vendor == "cuda" else (".hip_fatbin", hip_targets)
    if not (section := elf.sections(library).get(name)):
        return set()
    with library.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return read(data, section)


def code_object_targets(path: Path) -> set[str]:
    """Returns the targets of a file of AMD's kernels, which is an ELF file or a bundle of them."""
    with path.open("rb") as file:
        header = file.read(_ELF_HEADER_BYTES)
        if not _ANY_BUNDLE.match(header):
            return {amd_targets.id_in_header(header)} - {""}
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return hip_targets(data, range(len(_BUNDLE_MAGIC)))


def cuda_targets(data: _Bytes, section: range) -> set[str]:
    targets, position = set(), section.start
    try:
        while (start := data.find(_FATBIN_MAGIC, position, section.stop)) >= 0:
            header, size = _FATBIN.unpack_from(data, start)
            position, end = start + max(header, _FATBIN.size), start + header + size
            while position < end:
                kind, header, size, number, flags = _FATBIN_ENTRY.unpack_from(data, position)
                payload = position + max(header, _FATBIN_ENTRY.size)
                position = payload + size
                if kind in _FATBIN_KINDS and (
                    size > _SMALL_BYTES or _has_code(kind, data[payload:position])
                ):
                    suffix = "".join(s for bit, s in _FATBIN_SUFFIXES.items() if flags & bit)
                    targets.add(f"{_FATBIN_KINDS[kind]}_{number}{suffix[:1]}")
    except (struct.error, OverflowError, zstandard.ZstdError) as error:
        raise UnreadableCodeError(error) from error
    return targets


def _has_code(kind: int, payload: bytes) -> bool:
    """nvcc also makes entries with no kernel. The markers of code stay readable under LZ4."""
    if payload.startswith(_ZSTD_MAGIC):
        payload = zstandard.ZstdDecompressor().decompressobj().decompress(payload)
    return bool(re.search(_FATBIN_CODE[kind], payload))


def hip_targets(data: _Bytes, section: range) -> set[str]:
    targets, position = set(), section.start
    try:
        while magic := _ANY_BUNDLE.search(data, position, section.stop):
            start, position = magic.span()
            if magic[0] == _BUNDLE_MAGIC:
                entries = list(_bundle_entries(data[start : start + _TABLE_BYTES]))
                size = max((end for _, end in entries), default=0)
            else:
                table, size = _decompressed_table(data, start)
                entries = list(_bundle_entries(table))
            position = max(position, min(start + size, section.stop))
            targets |= amd_targets.ids_in(" ".join(name for name, _ in entries))
    except (struct.error, zlib.error, zstandard.ZstdError) as error:
        raise UnreadableCodeError(error) from error
    return targets


def _bundle_entries(table: bytes) -> Iterator[tuple[str, int]]:
    """Gives the name and the end of each entry that holds code for a GPU."""
    position = len(_BUNDLE_MAGIC) + 8
    for _ in range(struct.unpack_from("<Q", table, position - 8)[0]):
        offset, size, length = struct.unpack_from("<QQQ", table, position)
        name = table[position + 24 :][:length].decode(errors="replace")
        position = min(position + 24 + length, len(table))
        if size and not name.startswith("host-"):
            yield name, offset + size


def _decompressed_table(data: _Bytes, start: int) -> tuple[bytes, int]:
    version, is_zstd = struct.unpack_from("<HH", data, start + 4)
    header = struct.Struct(_COMPRESSED_HEADERS[version])
    size = sum(header.unpack_from(data, start + 8))
    body = data[start + 8 + header.size : start + (1 << 18)]  # At least one whole block.
    if is_zstd:
        reader = zstandard.ZstdDecompressor(max_window_size=1 << 31).stream_reader(body)
        return reader.read(_TABLE_BYTES), size
    return zlib.decompressobj().decompress(body, _TABLE_BYTES), size


def runs_on(target: str, architecture: str, xnack: bool = False) -> bool:
    if architecture.startswith("gfx"):
        return amd_targets.runs_on(target, architecture, xnack)
    if not (code := re.fullmatch(r"(sm|compute)_(\d+)([af]?)", target)):
        return False
    built_for, gpu = int(code[2]), int(architecture.removeprefix("sm_").rstrip("af"))
    if code[3] == "a":
        return built_for == gpu
    # The driver compiles plain PTX for any later GPU. Other code needs the same major version.
    return built_for <= gpu and (
        (code[1], code[3]) == ("compute", "") or built_for // 10 == gpu // 10
    )
