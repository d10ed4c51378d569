"""File operations that several stages share."""

from __future__ import annotations

import contextlib
import hashlib
import os
import shutil
import stat
from pathlib import Path

CHUNK_SIZE = 1 << 20


def sha256_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as stream:
        while chunk := stream.read(CHUNK_SIZE):
            digest.update(chunk)
    return digest.hexdigest()


def write_atomically(path: Path, content: bytes) -> None:
    """Leaves either the old file or the whole new one, whenever the process is killed."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def disk_usage(tree: Path) -> int:
    """Returns the bytes in use. A hard-linked file is shared out evenly among its names."""
    blocks = 0
    for parent, _, files in os.walk(tree):
        for name in [".", *files]:
            with contextlib.suppress(FileNotFoundError):  # Another build may remove files.
                status = os.lstat(os.path.join(parent, name))
                blocks += status.st_blocks // (1 if name == "." else status.st_nlink or 1)
    return blocks * 512


def remove_tree(path: Path) -> None:
    """Removes a folder, if it exists, even where a build left parts of it read-only."""
    shutil.rmtree(path, ignore_errors=True)
    if not path.exists():
        return
    path.chmod(stat.S_IRWXU)
    for parent, folders, _ in os.walk(path):
        for folder in folders:
            if not Path(parent, folder).is_symlink():
                Path(parent, folder).chmod(stat.S_IRWXU)
    shutil.rmtree(path)
