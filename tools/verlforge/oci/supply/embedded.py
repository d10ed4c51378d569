"""Finds the libraries inside Go and Rust programs, Java archives and wheels."""

import contextlib
import io
import json
import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from verlforge.oci.supply.records import Found

_MOST_BYTES = 64 << 20
_DEEPEST_JAR = 3
# A wheel's copy of a library has no record, and its file name has only the version of its ABI.
# These ones state their version. Each has its vendor and product, as advisories name them.
_BUNDLED = {
    "libavutil": ("ffmpeg:ffmpeg", rb"FFmpeg version n?(\d[\d.]*)"),
    "libcrypto": ("openssl:openssl", rb"OpenSSL (\d+\.\d+\.\d+[a-z]*) "),
    "libcurl": ("haxx:curl", rb"libcurl/(\d[\d.]*)"),
}
BUNDLED_PATH = rf".*\.libs/(?:{'|'.join(_BUNDLED)})[-.][^/]*"


def in_bundled_library(file_name: str, content: bytes) -> Iterator[Found]:
    product, pattern = _BUNDLED[re.split("[-.]", file_name)[0]]
    if match := re.search(pattern, content):
        version = match[1].decode()
        cpe = f"cpe:2.3:a:{product}:{version}:*:*:*:*:*:*:*"
        yield Found("generic", product.partition(":")[2], version, details={"cpe": cpe})


def in_program(file: IO[bytes]) -> Iterator[Found]:
    # A file that only looks like ELF, such as a test's damaged sample, names no library.
    with contextlib.suppress(
        ELFError, ValueError, LookupError, TypeError, OverflowError, zlib.error
    ):
        elf = ELFFile(file)
        for name, content in _sections(elf):
            yield from _go_modules(content) if name == ".go.buildinfo" else _rust_crates(content)


def _sections(elf: ELFFile) -> Iterator[tuple[str, bytes]]:
    for section in elf.iter_sections():
        if section.name in (".go.buildinfo", ".dep-v0") and section.data_size <= _MOST_BYTES:
            yield section.name, section.data()


def _go_modules(build_info: bytes) -> Iterator[Found]:
    """Since Go 1.18, a header of 32 bytes is followed by Go's version and a table of modules."""
    if not build_info[15] & 2:
        return
    end = 33 + build_info[32]
    yield Found("golang", "stdlib", build_info[33:end].decode().partition(" ")[0])
    modules: list[Found] = []
    rows = re.findall(r"(?m)^(mod|dep|=>)\t(\S+)\t(\S+)", build_info[end:].decode("latin-1"))
    for kind, path, version in rows:
        if kind != "=>":
            modules.append(Found("golang", path, version))
        elif not path.startswith((".", "/")):  # Another module replaces the one before.
            modules[-1:] = [Found("golang", path, version)]
    yield from modules


def _rust_crates(packed: bytes) -> Iterator[Found]:
    """cargo-auditable writes this section."""
    for crate in json.loads(zlib.decompressobj().decompress(packed, _MOST_BYTES))["packages"]:
        if crate.get("kind", "runtime") == "runtime":
            yield Found("cargo", str(crate["name"]), str(crate["version"]))


def in_jar(file: IO[bytes], depth: int = 1) -> Iterator[Found]:
    errors = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)
    with contextlib.suppress(*errors), zipfile.ZipFile(file) as jar:
        for member in (each for each in jar.infolist() if each.file_size <= _MOST_BYTES):
            if member.filename.endswith("/pom.properties"):
                pom = dict(re.findall(r"(?m)^(\w+)=(\S+)", jar.read(member).decode("latin-1")))
                if pom.keys() >= {"groupId", "artifactId", "version"}:
                    details = {"group": pom["groupId"]}
                    yield Found("maven", pom["artifactId"], pom["version"], details=details)
            elif member.filename.endswith(".jar") and depth < _DEEPEST_JAR:
                yield from in_jar(io.BytesIO(jar.read(member)), depth + 1)
