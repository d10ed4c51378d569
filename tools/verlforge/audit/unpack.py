"""Unpacks the layers of any image into one tree of the store."""

import dataclasses
import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO, Any, cast

from verlforge.archive import compression
from verlforge.archive.entry import Entry, Kind
from verlforge.archive.layers import LayerStacker
from verlforge.archive.limits import limited_tar_entries
from verlforge.archive.tree import TreeWriter
from verlforge.audit.cache import ORIGINS
from verlforge.audit.image import Image, Layer
from verlforge.audit.leaks import may_hold_credentials, private_file_rule
from verlforge.core.errors import report
from verlforge.core.files import CHUNK_SIZE
from verlforge.sandbox.store import Store

_MAGIC = {b"\x1f\x8b": ".gz", b"\x28\xb5\x2f\xfd": ".zst", b"\xfd7zXZ": ".xz", b"BZh": ".bz2"}
_ANNOUNCED_BYTES = 100_000_000

Opener = Callable[[], AbstractContextManager[IO[bytes]]]


def unpacked(
    store: Store,
    config: Mapping[str, Any],
    sizes: Sequence[int],
    blobs: Callable[[], Sequence[Opener]],
) -> Image:
    """`blobs` gives the layers. It is not called if the store has the image already."""
    digests = [str(digest) for digest in config["rootfs"]["diff_ids"]]
    if (config["os"], config["architecture"]) != ("linux", "amd64"):
        raise ValueError(f"it is for {config['os']}/{config['architecture']}")
    if len(digests) != len(sizes) or not digests:
        raise ValueError("its manifest and its configuration disagree about the layers")
    layers = list(map(Layer, digests, sizes))
    identity = ["audited", ORIGINS, private_file_rule(), *digests]
    tree = store.tree(identity, lambda folder: _unpack(layers, blobs(), folder))
    return Image(store, config, layers, [tree / "root"], sorted(tree.glob("private-*")))


def decompressed(stream: IO[bytes]) -> IO[bytes]:
    start = stream.read(8)
    stream.seek(0)
    endings = (ending for magic, ending in _MAGIC.items() if start.startswith(magic))
    return compression.decompressed(next(endings, ""), stream)


def _unpack(layers: Sequence[Layer], blobs: Sequence[Opener], folder: Path) -> None:
    report(f"Unpacking the image ({sum(layer.size for layer in layers) / 1e6:,.0f} MB)")
    stacker = LayerStacker(folder / "root")
    origins: dict[str, str] = {}
    for number, (layer, blob) in enumerate(zip(layers, blobs, strict=True), 1):
        name = f"layer {number} of {len(layers)}"
        if layer.size >= _ANNOUNCED_BYTES:
            report(f"  {name} ({layer.size / 1e6:,.0f} MB)")
        with blob() as stream:
            hashed = _Hashed(decompressed(stream))
            entries = limited_tar_entries(cast("IO[bytes]", hashed), layer.size)
            entries = _copying_private(entries, TreeWriter(folder / f"private-{number:03}"))
            stacker.stack(_noting_origins(entries, layer.digest, origins))
            # The tree and the results of checks are kept under this digest, so it must be right.
            if hashed.digest() != layer.digest:
                raise ValueError(f"its {name} is damaged or cut short")
    by_layer: dict[str, list[str]] = {}
    for path, digest in origins.items():
        by_layer.setdefault(digest, []).append(f"/{path}")
    (folder / ORIGINS).write_text(json.dumps(by_layer))


class _Hashed:
    """Hashes a stream while it is read, which saves decompressing it twice."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self._hash, self._position = stream, hashlib.sha256(), 0

    def read(self, size: int) -> bytes:
        self._hash.update(data := self._stream.read(size))
        self._position += len(data)
        return data

    def tell(self) -> int:
        return self._position

    def seekable(self) -> bool:
        return True

    def seek(self, position: int) -> None:
        if position < self._position:
            raise ValueError("the files of a layer overlap")
        while self._position < position and self.read(min(position - self._position, CHUNK_SIZE)):
            pass

    def digest(self) -> str:
        while self.read(CHUNK_SIZE):
            pass
        return f"sha256:{self._hash.hexdigest()}"


def _copying_private(entries: Iterator[Entry], copies: TreeWriter) -> Iterator[Entry]:
    for entry in entries:
        if entry.kind is Kind.FILE and may_hold_credentials(f"/{entry.path}", entry.size):
            copies.write([held := dataclasses.replace(entry, chunks=tuple(entry.chunks))])
            yield held
        else:
            yield entry


def _noting_origins(
    entries: Iterable[Entry], digest: str, origins: dict[str, str]
) -> Iterator[Entry]:
    """A hard link to a lower layer's file has no origin, since no one layer fixes its content."""
    own: set[str] = set()
    for entry in entries:
        if entry.kind is Kind.FILE or (entry.kind is Kind.HARDLINK and entry.target in own):
            own.add(entry.path)
            origins[entry.path] = digest
        else:
            own.discard(entry.path)
            origins.pop(entry.path, None)
        yield entry
