"""Reads a package of any kind."""

import configparser
import contextlib
import csv
import dataclasses
import errno
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from verlforge.archive import compression
from verlforge.archive.conda import conda_entries
from verlforge.archive.deb import deb_entries
from verlforge.archive.entry import (
    Entry,
    Kind,
    MalformedPackageError,
    plain_mode,
    read_chunks,
    relative_path,
)
from verlforge.archive.limits import Allowance, limited_tar_entries
from verlforge.archive.python_layout import PythonLayout
from verlforge.archive.wheel import wheel_entries
from verlforge.core.errors import UserError

_ARCHIVE_ERRORS: tuple[type[Exception], ...] = (
    MalformedPackageError,
    OSError,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    *compression.ERRORS,
)
# What the standard library's parsers raise for damaged metadata.
_PARSING_ERRORS = (
    *(AssertionError, AttributeError, LookupError, RuntimeError, TypeError, ValueError),
    *(OverflowError, configparser.Error, csv.Error, struct.error),
)


@contextlib.contextmanager
def reading(package: Path) -> Iterator[None]:
    """Blames the package for the archive errors raised while its entries are consumed."""
    try:
        yield
    except _ARCHIVE_ERRORS as error:
        # bzip2's errors have no number, and a damaged offset makes a seek invalid.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise
        raise UserError(
            f"{package.name} cannot be unpacked: {error}.",
            "the upstream file is faulty, or exceeds a limit in docs/limits.md. Pin another "
            "version of it, then run `tools/bazel run //tools:lock`.",
        ) from error


def _checked(entries: Iterator[Entry]) -> Iterator[Entry]:
    """Checks each path again, since some come from metadata, such as the names of scripts."""
    try:
        for entry in entries:
            if relative_path(entry.path) != entry.path:
                raise MalformedPackageError(f"the path {entry.path} leads out of its folder")
            yield entry
    except _PARSING_ERRORS as error:
        cause = f"{type(error).__name__}: {str(error)[:200]}"
        raise MalformedPackageError(f"its metadata is damaged ({cause})") from error


def package_entries(package: Path, layout: PythonLayout) -> Iterator[Entry]:
    """The files of a deb, conda package, wheel, folder of wheels, or tar archive of a root."""
    return _checked(_entries_by_kind(package, layout))


def _entries_by_kind(package: Path, layout: PythonLayout) -> Iterator[Entry]:
    if package.is_dir():
        for wheel in sorted(package.glob("*.whl")):
            yield from wheel_entries(wheel, layout)
    elif package.suffix == ".deb":
        yield from deb_entries(package)
    elif package.suffix == ".whl":
        yield from wheel_entries(package, layout)
    elif package.name.endswith((".conda", ".tar.bz2")):
        yield from conda_entries(package, layout)
    else:
        yield from _archive_entries(package)


def source_entries(source: Path, folder: str) -> Iterator[Entry]:
    """The files of a source archive, with `folder` in place of its one top folder."""

    def placed(path: str) -> str:
        return f"{folder}/{path.partition('/')[2]}"

    for entry in _checked(_archive_entries(source)):
        if "/" in entry.path:
            yield dataclasses.replace(
                entry,
                path=placed(entry.path),
                mode=0o755 if entry.kind is Kind.FOLDER else plain_mode(entry.mode),
                target=placed(entry.target) if entry.kind is Kind.HARDLINK else entry.target,
                uid=0,
                gid=0,
            )


def _archive_entries(archive: Path) -> Iterator[Entry]:
    size = archive.stat().st_size
    if archive.suffix != ".zip":
        with archive.open("rb") as stream:
            yield from limited_tar_entries(compression.decompressed(archive.name, stream), size)
        return
    with zipfile.ZipFile(archive) as zipped:
        allowance = Allowance(size)
        for info in zipped.infolist():
            allowance.take(info.file_size)
            if not info.is_dir():
                path, chunks = relative_path(info.filename), read_chunks(zipped.open(info))
                yield Entry(path, Kind.FILE, info.external_attr >> 16, info.file_size, chunks)
