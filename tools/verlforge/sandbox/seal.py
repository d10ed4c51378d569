"""Tells whether an unpacked tree still holds what was written into it.

A seal is a file with the fingerprint of the tree's content, followed by fingerprints of its
metadata, which are quick to compute. Each of those was taken when the content was right.
"""

import hashlib
import os
import stat
from collections.abc import Callable
from pathlib import Path

from verlforge.core.files import sha256_of, write_atomically

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
# Each machine that shares the store adds a quick fingerprint of its own.
_QUICK_FINGERPRINTS = 64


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


def _quick(tree: Path) -> bytes:
    """The boot counts too, because a crash can keep a file's metadata and lose its data."""
    return _BOOT_ID.read_bytes().strip() + _fingerprint(tree, _metadata)


def _metadata(_: str, status: os.stat_result) -> object:
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def _content(path: str, status: os.stat_result) -> object:
    return sha256_of(Path(path)) if stat.S_ISREG(status.st_mode) else ""


def _fingerprint(tree: Path, describe: Callable[[str, os.stat_result], object]) -> bytes:
    digest, base, folders = hashlib.sha256(), os.fspath(tree), [""]
    while folders:
        folder = folders.pop()
        for name in sorted(os.listdir(base + folder)):
            status = os.lstat(path := f"{base}{folder}/{name}")
            target = os.readlink(path) if stat.S_ISLNK(status.st_mode) else ""
            digest.update(
                ascii((folder, name, status.st_mode, target, describe(path, status))).encode()
            )
            if stat.S_ISDIR(status.st_mode):
                folders.append(f"{folder}/{name}")
    return digest.hexdigest().encode()
