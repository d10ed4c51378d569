"""Opens an OCI layout or the output of `docker save`, as a folder or as an archive."""

import contextlib
import dataclasses
import hashlib
import json
import posixpath
import tarfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from verlforge.archive import compression
from verlforge.archive.entry import Entry, Kind, MalformedPackageError, read_chunks
from verlforge.archive.layers import LayerStacker
from verlforge.archive.limits import limited_tar_entries
from verlforge.archive.tree import TreeWriter
from verlforge.audit.image import Image, Layer
from verlforge.audit.leaks import may_hold_credentials, private_file_rule
from verlforge.core.errors import UserError
from verlforge.sandbox.store import Store

_MAGIC = {b"\x1f\x8b": ".gz", b"\x28\xb5\x2f\xfd": ".zst", b"\xfd7zXZ": ".xz", b"BZh": ".bz2"}
_NAME = "org.opencontainers.image.ref.name"
_FIX = "give the folder of an OCI layout, or a whole file from `docker save`."
_MALFORMED: tuple[type[Exception], ...] = (
    *(AttributeError, KeyError, TypeError, ValueError, RecursionError),
    *(MalformedPackageError, tarfile.TarError, *compression.ERRORS),
)


def open_image(path: Path, store: Store, name: str = "") -> Image:
    """`name` chooses among several images."""
    try:
        with contextlib.closing(_Members(path, store)) as members:
            config_name, layer_names = _choose(members, name)
            config = members.json(config_name)
            digests = [str(digest) for digest in config["rootfs"]["diff_ids"]]
            if (config["os"], config["architecture"]) != ("linux", "amd64"):
                raise ValueError(f"it is for {config['os']}/{config['architecture']}")
            if len(digests) != len(layer_names) or not digests:
                raise ValueError("its manifest and its configuration disagree about the layers")
            layers = [Layer(d, members.size(n)) for d, n in zip(digests, layer_names, strict=True)]
            identity = ["audited", private_file_rule(), *digests]
            tree = store.tree(identity, lambda to: _unpack(members, layer_names, digests, to))
    except (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError) as error:
        raise UserError(f"{error.filename}: {error.strerror}.", _FIX) from error
    except _MALFORMED as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise UserError(f"{path} is not a usable image: {cause}.", _FIX) from error
    return Image(store, config, layers, [tree / "root"], sorted(tree.glob("private-*")))


class _Members:
    """The files of a folder or of an archive."""

    def __init__(self, path: Path, store: Store) -> None:
        self._folder, self._archive = path, None
        if not path.is_dir():
            with path.open("rb") as stream:
                if (plain := _decompressed(stream)) is not stream:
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


def _decompressed(stream: IO[bytes]) -> IO[bytes]:
    start = stream.read(8)
    stream.seek(0)
    endings = (ending for magic, ending in _MAGIC.items() if start.startswith(magic))
    return compression.decompressed(next(endings, ""), stream)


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


def _unpack(members: _Members, names: Sequence[str], digests: Sequence[str], folder: Path) -> None:
    stacker = LayerStacker(folder / "root")
    for number, (name, digest) in enumerate(zip(names, digests, strict=True)):
        with members.open(name) as stream:
            entries = limited_tar_entries(_decompressed(stream), members.size(name))
            stacker.stack(_copying_private(entries, TreeWriter(folder / f"private-{number:03}")))
        # The store keeps the tree under these digests, so they must be verified.
        with members.open(name) as stream:
            found = hashlib.sha256()
            for chunk in read_chunks(_decompressed(stream)):
                found.update(chunk)
        if f"sha256:{found.hexdigest()}" != digest:
            raise ValueError(f"{name} is damaged or cut short")


def _copying_private(entries: Iterator[Entry], copies: TreeWriter) -> Iterator[Entry]:
    for entry in entries:
        if entry.kind is Kind.FILE and may_hold_credentials(f"/{entry.path}", entry.size):
            copies.write([held := dataclasses.replace(entry, chunks=tuple(entry.chunks))])
            yield held
        else:
            yield entry
