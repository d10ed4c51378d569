"""Reads wheels as pip would install them."""

import base64
import csv
import hashlib
import io
import posixpath
import struct
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from zlib_ng import zlib_ng

from verlforge.archive.entry import (
    Deflated,
    Entry,
    Kind,
    MalformedPackageError,
    file_entry,
    plain_mode,
    read_chunks,
    relative_path,
)
from verlforge.archive.limits import Allowance, whole_member
from verlforge.archive.python_layout import PythonLayout
from verlforge.core.files import CHUNK_SIZE

_LOCAL_HEADER = struct.Struct("<26xHH")


def wheel_entries(wheel: Path, layout: PythonLayout) -> Iterator[Entry]:
    """The wheel's files, its console scripts, and a RECORD with which pip can uninstall them."""
    with zipfile.ZipFile(wheel) as archive, wheel.open("rb") as raw:
        allowance = Allowance(wheel.stat().st_size)
        for info in archive.infolist():
            allowance.take(info.file_size)
        dist_info = _dist_info(archive)
        record_name = f"{dist_info}/RECORD"
        rows = csv.reader(whole_member(archive, record_name).decode().splitlines())
        shipped_hashes = {row[0]: row[1] for row in rows if len(row) > 1}
        record: dict[str, tuple[str, object]] = {}

        def recorded(entry: Entry, digest: str | None = None) -> Entry:
            digest = record_hash(b"".join(entry.chunks)) if digest is None else digest
            record[entry.path] = (digest, entry.size)
            return entry

        yield from map(recorded, _generated(archive, dist_info, layout))
        for name in sorted(set(archive.namelist())):
            if name.endswith("/") or name == record_name or "__pycache__/" in name:
                continue
            path, is_script = _destination(relative_path(name), dist_info, layout)
            if path in record or path == f"{layout.site_packages}/{record_name}":
                continue
            if is_script and _starts_with_python_shebang(archive, name):
                body = whole_member(archive, name).partition(b"\n")[2]
                yield recorded(file_entry(path, f"#!{layout.interpreter}\n".encode() + body, 0o755))
            else:
                entry = _member(archive, wheel, raw, archive.getinfo(name), path, is_script)
                yield recorded(entry, shipped_hashes.get(name, ""))

    record_path = f"{layout.site_packages}/{record_name}"
    record[record_path] = ("", "")
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        (_from_site_packages(path, layout), *fields) for path, fields in sorted(record.items())
    )
    yield file_entry(record_path, text.getvalue().encode())


def record_hash(content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest())
    return f"sha256={digest.decode().rstrip('=')}"


def _from_site_packages(path: str, layout: PythonLayout) -> str:
    inside = path.removeprefix(f"{layout.site_packages}/")
    return inside if inside != path else posixpath.relpath(f"/{path}", f"/{layout.site_packages}")


def _dist_info(archive: zipfile.ZipFile) -> str:
    tops = {name.partition("/")[0] for name in archive.namelist()}
    found = [top for top in tops if top.endswith(".dist-info")]
    if len(found) != 1:
        raise MalformedPackageError(f"it has {len(found)} .dist-info folders instead of one")
    return found[0]


def _generated(archive: zipfile.ZipFile, dist_info: str, layout: PythonLayout) -> Iterator[Entry]:
    yield file_entry(f"{layout.site_packages}/{dist_info}/INSTALLER", b"verlforge\n")
    if (name := f"{dist_info}/entry_points.txt") in archive.NameToInfo:
        from installer.utils import parse_entrypoints  # It is slow to import.

        for script, module, function, _ in parse_entrypoints(whole_member(archive, name).decode()):
            yield layout.console_script(relative_path(script), module, function)


def _destination(name: str, dist_info: str, layout: PythonLayout) -> tuple[str, bool]:
    """The installed path, and whether it is a script."""
    top, _, rest = name.partition("/")
    if not (top.endswith(".data") and rest):
        return f"{layout.site_packages}/{name}", False
    scheme, _, rest = rest.partition("/")
    project = dist_info.partition("-")[0]
    folders = {
        "purelib": layout.site_packages,
        "platlib": layout.site_packages,
        "scripts": layout.scripts,
        "headers": f"{layout.prefix}/include/python{layout.version}/{project}",
        "data": layout.prefix,
    }
    if scheme not in folders:
        raise MalformedPackageError(f"{name} is in the unknown install scheme '{scheme}'")
    return f"{folders[scheme]}/{rest}", scheme == "scripts"


def _starts_with_python_shebang(archive: zipfile.ZipFile, name: str) -> bool:
    with archive.open(name) as stream:
        return stream.read(8) == b"#!python"


def _member(
    archive: zipfile.ZipFile,
    wheel: Path,
    raw: BinaryIO,
    info: zipfile.ZipInfo,
    path: str,
    is_script: bool,
) -> Entry:
    mode = 0o755 if is_script else plain_mode(info.external_attr >> 16)
    if info.compress_type != zipfile.ZIP_DEFLATED:
        return Entry(path, Kind.FILE, mode, info.file_size, read_chunks(archive.open(info)))
    raw.seek(info.header_offset)
    name_length, extra_length = _LOCAL_HEADER.unpack(raw.read(_LOCAL_HEADER.size))
    offset = info.header_offset + _LOCAL_HEADER.size + name_length + extra_length
    deflated = Deflated(wheel, offset, info.compress_size, info.CRC)
    chunks = _inflate(raw, deflated, info)
    return Entry(path, Kind.FILE, mode, info.file_size, chunks, deflated=deflated)


def _inflate(raw: BinaryIO, deflated: Deflated, info: zipfile.ZipInfo) -> Iterator[bytes]:
    """Does what zipfile does, with the faster zlib-ng."""
    inflater = zlib_ng.decompressobj(-zlib_ng.MAX_WBITS)
    left, size, crc32 = deflated.length, 0, 0
    raw.seek(deflated.offset)
    while not inflater.eof:
        data = inflater.unconsumed_tail
        if not data:
            data = raw.read(min(left, CHUNK_SIZE))
            left -= len(data)
        chunk = inflater.decompress(data, CHUNK_SIZE)
        size, crc32 = size + len(chunk), zlib_ng.crc32(chunk, crc32)
        if size > info.file_size or not (chunk or data):
            break
        yield chunk
    if (
        left
        or inflater.unused_data
        or not inflater.eof
        or (size, crc32) != (info.file_size, info.CRC)
    ):
        raise MalformedPackageError(f"{info.filename} is damaged")
