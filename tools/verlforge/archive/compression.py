"""Opens the compressed streams found in packages."""

import bz2
import lzma
from typing import IO, cast

import zstandard
from zlib_ng import gzip_ng, zlib_ng

_INFLATE_ERROR = cast("type[Exception]", zlib_ng.error)
ERRORS = (
    EOFError,
    lzma.LZMAError,
    _INFLATE_ERROR,
    gzip_ng.BadGzipFile,
    zstandard.ZstdError,
)


def decompressed(name: str, stream: IO[bytes]) -> IO[bytes]:
    """Picks the format by the name's ending. The result seeks forwards cheaply."""
    if name.endswith(".xz"):
        return lzma.LZMAFile(stream)
    if name.endswith((".gz", ".tgz")):
        return cast("IO[bytes]", gzip_ng.GzipFile(fileobj=stream))  # type: ignore[no-untyped-call]
    if name.endswith(".bz2"):
        return bz2.BZ2File(stream)
    if name.endswith(".zst"):
        return zstandard.ZstdDecompressor().stream_reader(stream, read_across_frames=True)
    return stream
