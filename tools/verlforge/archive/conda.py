"""Reads conda packages, relocated to the prefix as conda would install them."""

import dataclasses
import json
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from verlforge.archive.compression import decompressed
from verlforge.archive.entry import (
    Entry,
    Kind,
    MalformedPackageError,
    file_entry,
    plain_mode,
)
from verlforge.archive.limits import check_fits_memory, limited_tar_entries, whole_content
from verlforge.archive.python_layout import PythonLayout

_METADATA = ("info/index.json", "info/paths.json", "info/link.json")


def conda_entries(package: Path, layout: PythonLayout) -> Iterator[Entry]:
    """The package's files, its console scripts and its record in conda-meta.

    Shipped bytecode is left out: it is tied to file times that we replace.
    """
    info = {
        entry.path: json.loads(whole_content(entry))
        for entry in _part(package, "info-")
        if entry.path in _METADATA
    }
    index = info["info/index.json"]
    paths = {path["_path"]: path for path in info.get("info/paths.json", {}).get("paths", [])}
    noarch = info.get("info/link.json", {}).get("noarch", {})
    moves = {"site-packages/": layout.site_packages, "python-scripts/": layout.scripts}

    def placed(path: str) -> str:
        for old, new in moves.items() if noarch.get("type") == "python" else ():
            if path.startswith(old):
                return f"{new}/{path.removeprefix(old)}"
        return f"{layout.prefix}/{path}"

    installed = set()
    for entry in _part(package, "pkg-"):
        if entry.kind is Kind.FOLDER or entry.path.startswith("info/") or _is_bytecode(entry):
            continue
        installed.add(placed(entry.path))
        yield dataclasses.replace(
            _relocated(entry, paths.get(entry.path, {}), f"/{layout.prefix}".encode()),
            path=placed(entry.path),
            mode=entry.mode if entry.kind is Kind.SYMLINK else plain_mode(entry.mode),
            target=placed(entry.target) if entry.kind is Kind.HARDLINK else entry.target,
            uid=0,
            gid=0,
        )
    for entry_point in noarch.get("entry_points", []):
        script = layout.console_script(*re.split(r"\s*[=:]\s*", entry_point.strip()))
        if script.path not in installed:
            installed.add(script.path)
            yield script
    files = sorted(path.removeprefix(f"{layout.prefix}/") for path in installed)
    record = json.dumps({**index, "channel": "conda-forge", "files": files}, sort_keys=True)
    stem = f"{index['name']}-{index['version']}-{index['build']}"
    yield file_entry(f"{layout.prefix}/conda-meta/{stem}.json", record.encode())


def replace_in_binary(chunks: Iterable[bytes], old: bytes, new: bytes) -> Iterator[bytes]:
    """Replaces a prefix inside C strings, padding each with NULs so that nothing moves."""
    if len(new) > len(old):
        raise MalformedPackageError(f"the prefix {new.decode()} is longer than its placeholder")
    c_string = re.compile(re.escape(old) + b"[^\0]*\0")
    unfinished = b""
    for chunk in chunks:
        strings, nul, unfinished = (unfinished + chunk).rpartition(b"\0")
        check_fits_memory("a string in a binary", len(unfinished))
        yield c_string.sub(lambda m: m[0].replace(old, new).ljust(len(m[0]), b"\0"), strings + nul)
    yield unfinished


def _is_bytecode(entry: Entry) -> bool:
    return entry.path.endswith(".pyc") and "/__pycache__/" in entry.path


def _relocated(entry: Entry, record: Mapping[str, Any], prefix: bytes) -> Entry:
    if entry.kind is not Kind.FILE or not record.get("prefix_placeholder"):
        return entry
    placeholder = record["prefix_placeholder"].encode()
    if record.get("file_mode") == "binary":
        chunks = replace_in_binary(entry.chunks, placeholder, prefix)
        return dataclasses.replace(entry, chunks=chunks)
    return file_entry(entry.path, whole_content(entry).replace(placeholder, prefix), entry.mode)


def _part(package: Path, prefix: str) -> Iterator[Entry]:
    size = package.stat().st_size
    if package.name.endswith(".tar.bz2"):
        with package.open("rb") as stream:
            yield from limited_tar_entries(decompressed(package.name, stream), size)
        return
    with zipfile.ZipFile(package) as archive:
        for name in archive.namelist():
            if name.startswith(prefix):
                with archive.open(name) as member:
                    yield from limited_tar_entries(decompressed(name, member), size)
                return
    raise MalformedPackageError(f"it has no {prefix}*.tar.zst")
