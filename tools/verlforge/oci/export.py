"""Writes a built image into a user's OCI layout or Docker archive."""

import contextlib
import fcntl
import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from verlforge.archive.entry import Entry, file_entry, read_chunks
from verlforge.archive.tar import tar_chunks
from verlforge.core.errors import UserError
from verlforge.core.files import sha256_of
from verlforge.core.outputs import DamagedOutputError
from verlforge.oci.built import BuiltImage
from verlforge.oci.layout import BLOBS, MARKER, REF_NAME, index_of, layout_marker


def archive_entries(image: BuiltImage, tags: Sequence[str]) -> Iterator[Entry]:
    """Gives the entries of a `docker save` archive, the format that every Docker release reads."""
    blobs = list(image.blobs())
    config, *layers = (digest for digest, _ in blobs)
    manifest = [{"Config": config, "RepoTags": list(tags), "Layers": layers}]
    yield file_entry("manifest.json", json.dumps(manifest).encode())
    for digest, file in dict(blobs).items():
        yield Entry(digest, size=file.stat().st_size, chunks=_checked_chunks(file, digest))


def write_archive(image: BuiltImage, file: Path, tag: str) -> None:
    with _writing_in(file.parent):
        _replace(file, tar_chunks(archive_entries(image, [tag])))


def check_layout(folder: Path) -> list[Any]:
    """Returns the images that a layout holds. It refuses a folder that has other files."""
    index = folder / "index.json"
    try:
        if index.exists():
            return [dict(each) for each in json.loads(index.read_bytes())["manifests"] or []]
        names = os.listdir(folder) if os.path.lexists(folder) else []
        if MARKER in names or all(name.endswith(".partial") for name in names):
            return []
        cause = "it has other files"
    except (ValueError, LookupError, TypeError):
        cause = "its index.json is damaged"
    except OSError as error:
        cause = str(error.strerror)
    raise UserError(
        f"{folder} cannot be an OCI layout: {cause}.", "name a new folder, or an existing layout."
    )


def add_to_layout(image: BuiltImage, folder: Path, tag: str) -> None:
    """The layout's other images stay, and the tag moves last."""
    manifest = image.manifest.read_bytes()
    with _writing_in(folder):
        others = [e for e in check_layout(folder) if e.get("annotations", {}).get(REF_NAME) != tag]
        _replace(folder / MARKER, [layout_marker()])
        (blobs := folder / BLOBS).mkdir(parents=True, exist_ok=True)
        for digest, file in dict(image.blobs()).items():
            if not ((blobs / digest).is_file() and sha256_of(blobs / digest) == digest):
                _replace(blobs / digest, _checked_chunks(file, digest))
        _replace(blobs / hashlib.sha256(manifest).hexdigest(), [manifest])
        _replace(folder / "index.json", [index_of(manifest, tag, others)])


@contextlib.contextmanager
def _writing_in(folder: Path) -> Iterator[None]:
    """Pushes to one folder take turns."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            with contextlib.suppress(OSError):  # Some network file systems have no locks.
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)
    except OSError as error:
        raise UserError(
            f"cannot write into {folder}: {error.strerror}.",
            "name a folder that you may write to, on a disk with room for the image.",
        ) from error


def _replace(file: Path, chunks: Iterable[bytes]) -> None:
    """The unfinished file has a fixed name, so the next push removes what a killed one left."""
    if file.exists() and not file.is_file():  # A pipe or a device, such as /dev/stdout.
        with file.open("wb") as output:
            output.writelines(chunks)
        return
    partial = (file := file.resolve()).with_name(f".{file.name}.partial")
    try:
        with partial.open("wb") as output:
            output.writelines(chunks)
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)


def _checked_chunks(file: Path, digest: str) -> Iterator[bytes]:
    found = hashlib.sha256()
    with file.open("rb") as stream:
        for chunk in read_chunks(stream):
            found.update(chunk)
            yield chunk
    if found.hexdigest() != digest:
        raise DamagedOutputError(file)
