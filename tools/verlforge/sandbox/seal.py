"""Tells whether an unpacked tree still holds what was written into it.

A seal is a file with the fingerprint of the tree's content, followed by fingerprints of its
metadata, which are quick to compute. Each of those was taken when the content was right.
"""

import hashlib
import marshal
import os
import stat
from collections.abc import Callable
from pathlib import Path

from zlib_ng import zlib_ng

from verlforge.archive.entry import read_chunks
from verlforge.core.files import write_atomically

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
# Each machine that shares the store adds a quick fingerprint of its own.
_QUICK_FINGERPRINTS = 64
_MARSHAL_VERSION = 2  # In later ones, the bytes depend on which objects are shared.


def write_seal(tree: Path, seal: Path) -> None:
    quick = _quick(tree)
    write_atomically(seal, b" ".join([_fingerprint(tree, _content), quick]))


def looks_intact(tree: Path, seal: Path) -> bool:
    """Compares only the metadata. A new hard link or a reboot is enough to make this false."""
    try:
        return _quick(tree) in seal.read_bytes().split()
    except OSError:
        return False


def is_intact(tree: Path, seal: Path) -> bool:
    """Compares the content. If that is right, the seal accepts the present metadata from now on."""
    try:
        content, *earlier = seal.read_bytes().split(b" ")
        quick = _quick(tree)
        if _fingerprint(tree, _content) != content:
            return False
    except OSError:
        return False
    write_atomically(seal, b" ".join([content, quick, *earlier[:_QUICK_FINGERPRINTS]]))
    return True


def folders_look_intact(tree: Path, listing: Path) -> bool:
    """Is much faster than `looks_intact`, but misses a file that was edited in place."""
    try:
        fingerprint, *folders = listing.read_bytes().split(b"\0")
        return bool(folders) and _of_folders(tree, folders) == fingerprint
    except OSError:
        return False


def list_folders(tree: Path, listing: Path) -> None:
    """Notes the folders of an intact tree, whose times change when a file comes or goes."""
    top = os.fsencode(tree)
    folders = [folder.removeprefix(top) for folder, _, _ in os.walk(top)]
    write_atomically(listing, b"\0".join([_of_folders(tree, folders), *folders]))


def _of_folders(tree: Path, folders: list[bytes]) -> bytes:
    top = os.fsencode(tree)
    found = [(s.st_ino, s.st_ctime_ns) for s in (os.lstat(top + folder) for folder in folders)]
    return hashlib.sha256(_BOOT_ID.read_bytes() + repr(found).encode()).hexdigest().encode()


def _quick(tree: Path) -> bytes:
    """The boot counts too, because a crash can keep a file's metadata and lose its data."""
    return _BOOT_ID.read_bytes().strip() + _fingerprint(tree, _metadata)


def _metadata(_: str, status: os.stat_result) -> object:
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def _content(path: str, status: os.stat_result) -> object:
    """A checksum is enough, since whoever can change a tree on purpose can change its seal too."""
    if not stat.S_ISREG(status.st_mode):
        return ""
    checksum = 0
    with open(path, "rb", buffering=0) as stream:
        for chunk in read_chunks(stream):
            checksum = zlib_ng.crc32(chunk, checksum)
    return status.st_size, checksum


def _fingerprint(tree: Path, describe: Callable[[str, os.stat_result], object]) -> bytes:
    digest, base, folders = hashlib.sha256(), os.fspath(tree), [""]
    while folders:
        found: list[object] = [folder := folders.pop()]
        opened = os.open(base + folder, os.O_DIRECTORY)  # It spares a long look-up for each file.
        try:
            for name in sorted(os.listdir(opened)):
                status, path = os.lstat(name, dir_fd=opened), f"{base}{folder}/{name}"
                target = os.readlink(path) if stat.S_ISLNK(status.st_mode) else ""
                found.append((name, status.st_mode, target, describe(path, status)))
                if stat.S_ISDIR(status.st_mode):
                    folders.append(f"{folder}/{name}")
        finally:
            os.close(opened)
        digest.update(marshal.dumps(found, _MARSHAL_VERSION))
    return digest.hexdigest().encode()
