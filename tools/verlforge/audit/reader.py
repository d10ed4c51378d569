"""Opens an OCI layout or the output of `docker save`, as a folder or as an archive."""

import contextlib
import functools
import json
import posixpath
import tarfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from verlforge.archive import compression
from verlforge.archive.entry import MalformedPackageError, read_chunks
from verlforge.audit.cache import cached
from verlforge.audit.image import Image
from verlforge.audit.unpack import Opener, decompressed, unpacked
from verlforge.core.errors import UserError
from verlforge.sandbox.store import Store

_NAME = "org.opencontainers.image.ref.name"
_FIX = "give the folder of an OCI layout, or a whole file from `docker save`."
_REBUILD = "name a container image for x86-64 Linux, or build this one again."
_MALFORMED: tuple[type[Exception], ...] = (
    *(AttributeError, KeyError, TypeError, ValueError, RecursionError),
    *(MalformedPackageError, tarfile.TarError, *compression.ERRORS),
)


def open_image(path: Path, store: Store, name: str = "") -> Image:
    """`name` chooses among several images."""
    try:
        with _blaming(str(path), _FIX), contextlib.closing(_Members(path, store)) as members:
            config, sizes = _described(members, name)
            return unpacked(store, config, sizes, lambda: _layers(members, name))
    except (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError) as error:
        raise UserError(f"{error.filename}: {error.strerror}.", _FIX) from error


def open_export(label: str, digest: str, export: Callable[[], Path], store: Store) -> Image:
    """`export` writes the image with this digest to an archive. A later audit does not call it."""
    with _blaming(label, _REBUILD), contextlib.ExitStack() as stack:

        @functools.cache
        def members() -> _Members:
            return stack.enter_context(contextlib.closing(_Members(export(), store)))

        config, sizes = cached(store, ["export", digest], lambda: _described(members(), ""))
        return unpacked(store, config, sizes, lambda: _layers(members(), ""))


def _binary(file: Path) -> IO[bytes]:
    return file.open("rb")


def open_blobs(
    label: str, config: Path, sizes: Sequence[int], blobs: Callable[[], list[Path]], store: Store
) -> Image:
    """`blobs` gets the layers' files. A later audit does not call it."""

    def layers() -> list[Opener]:
        return [functools.partial(_binary, blob) for blob in blobs()]

    with _blaming(label, _REBUILD):
        return unpacked(store, json.loads(config.read_bytes()), sizes, layers)


@contextlib.contextmanager
def _blaming(label: str, fix: str) -> Iterator[None]:
    try:
        yield
    except _MALFORMED as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise UserError(f"{label} is not a usable image: {cause}.", fix) from error


class _Members:
    """The files of a folder or of an archive."""

    def __init__(self, path: Path, store: Store) -> None:
        self._folder, self._archive = path, None
        if not path.is_dir():
            with path.open("rb") as stream:
                if (plain := decompressed(stream)) is not stream:
                    # Members are read out of order, which a compressed stream makes slow.
                    with (path := store.scratch() / "image.tar").open("wb") as copy:
                        copy.writelines(read_chunks(plain))
            self._archive = tarfile.open(path, "r:")  # noqa: SIM115
            self._names = {posixpath.normpath(m.name): m for m in self._archive.getmembers()}

    def close(self) -> None:
        if self._archive:
            self._archive.close()

    def has(self, name: str) -> bool:
        return name in self._names if self._archive else (self._folder / name).is_file()

    def open(self, name: str) -> IO[bytes]:
        name = posixpath.normpath(name)
        if name.startswith(("/", "..")) or not self.has(name):
            raise KeyError(name)
        if not self._archive:
            return (self._folder / name).open("rb")
        if not (stream := self._archive.extractfile(self._names[name])):
            raise KeyError(name)
        return stream

    def size(self, name: str) -> int:
        with self.open(name) as stream:
            return stream.seek(0, 2)

    def json(self, name: str) -> Any:
        with self.open(name) as stream:
            return json.load(stream)


def _described(members: _Members, wanted: str) -> tuple[Any, list[int]]:
    """Returns one image's configuration, and the sizes of its layers."""
    config, layers = _choose(members, wanted)
    return members.json(config), list(map(members.size, layers))


def _layers(members: _Members, wanted: str) -> list[Opener]:
    return [functools.partial(members.open, name) for name in _choose(members, wanted)[1]]


def _choose(members: _Members, wanted: str) -> tuple[str, list[str]]:
    """Returns the names of one image's configuration and layers."""
    if members.has("manifest.json"):
        images = [
            (entry.get("RepoTags") or [], entry["Config"], entry["Layers"])
            for entry in members.json("manifest.json")
        ]
    else:
        images = list(_indexed(members, members.json("index.json"), []))
    chosen = {config: layers for names, config, layers in images if not wanted or wanted in names}
    if len(chosen) != 1:
        names = ", ".join(sorted(name for names, _, _ in images for name in names)) or "none named"
        raise UserError(
            f"the input has {len(chosen)} x86-64 Linux images{f' named {wanted}' * bool(wanted)}.",
            f"choose one with --name. It has: {names}.",
        )
    return chosen.popitem()


def _indexed(
    members: _Members, index: Mapping[str, Any], names: list[str]
) -> Iterator[tuple[list[str], str, list[str]]]:
    def blob(descriptor: Mapping[str, Any]) -> str:
        return "blobs/" + str(descriptor["digest"]).replace(":", "/")

    for descriptor in index["manifests"]:
        # This also skips BuildKit's attestations, whose platform is `unknown`.
        if descriptor.get("platform", {}).get("architecture", "amd64") == "amd64":
            own = [*names, *filter(None, [descriptor.get("annotations", {}).get(_NAME)])]
            if "manifests" in (document := members.json(blob(descriptor))):
                yield from _indexed(members, document, own)
            elif "subject" not in document:
                yield own, blob(document["config"]), list(map(blob, document["layers"]))
