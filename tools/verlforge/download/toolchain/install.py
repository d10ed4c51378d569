"""Installs each group of tools once, into a folder named after its pins."""

from __future__ import annotations

import fcntl
import hashlib
import os
import platform
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from verlforge.core.errors import UserError
from verlforge.core.files import remove_tree
from verlforge.core.host.settings import cache_dir
from verlforge.core.lockfile import LockedFile, read_lock
from verlforge.download.toolchain import wheels

_PARALLEL_DOWNLOADS = 6


def installed(name: str) -> Path:
    """Installs a set of the tools' lock, or the Python `packages`, and returns its folder."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise UserError(
            f"verlforge runs on x86-64 Linux; this is {sys.platform} on {platform.machine()}.",
            "use a Linux machine or virtual machine.",
        )
    if name == "packages":
        return _python_packages(wheels.TOOL_PACKAGES, wheels.platform_options())
    files = read_lock(wheels.TOOLCHAIN / "lock.json").files(name)
    return once(name, [file.sha256 for file in files], lambda folder: _unpack(files, folder))


def once(name: str, identity: Sequence[str], fill: Callable[[Path], None]) -> Path:
    digest = hashlib.sha256("\0".join(identity).encode()).hexdigest()[:16]
    folder = cache_dir(os.environ) / "tools" / f"{name}-{digest}"
    if folder.exists():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            print(f"Installing {folder}", file=sys.stderr)
            partial = folder.with_suffix(".partial")
            remove_tree(partial)
            partial.mkdir()
            fill(partial)
            partial.rename(folder)
    return folder


def _python_packages(file: Path, target: Sequence[str]) -> Path:
    identity = [file.read_text(), *(target or [sys.implementation.cache_tag])]
    return once(file.stem, identity, lambda folder: wheels.install_wheels(file, target, folder))


def some_packages(names: Sequence[str]) -> Path:
    """Installs only these of the tools' Python packages, and those that they require."""
    pins, target = wheels.pins_of(names), wheels.platform_options()

    def fill(folder: Path) -> None:
        (file := folder / "requirements.txt").write_text(pins)
        wheels.install_wheels(file, target, folder)

    return once("packages", [pins, *target], fill)


def use_bootstrap_packages() -> None:
    """Makes the few packages that downloading needs importable in this interpreter."""
    sys.path.insert(0, str(_python_packages(wheels.BOOTSTRAP_PACKAGES, [])))


def _unpack(files: Sequence[LockedFile], folder: Path) -> None:
    """Unpacks conda packages without relocating them, so all machines get the same bytes."""
    use_bootstrap_packages()
    from rattler.package_streaming import extract

    from verlforge.core.host.discover import discover
    from verlforge.download.http_files import download_file

    settings = discover(os.environ)

    def download(file: LockedFile) -> Path:
        target = folder / (f"{file.name}.deb" if file.kind == "deb" else file.filename)
        download_file(file, target, settings)
        return target

    with ThreadPoolExecutor(_PARALLEL_DOWNLOADS) as pool:
        for number, (file, path) in enumerate(zip(files, pool.map(download, files)), 1):
            print(f"  [{number}/{len(files)}] {file.filename}", file=sys.stderr)
            if file.kind == "conda":
                unpacked = folder / ".package"
                extract(path, unpacked)
                remove_tree(unpacked / "info")
                _move_into(unpacked, folder)
                path.unlink()


def _move_into(source: Path, target: Path) -> None:
    for child in source.iterdir():
        if child.is_dir() and not child.is_symlink() and (target / child.name).is_dir():
            _move_into(child, target / child.name)
        else:
            child.replace(target / child.name)
    source.rmdir()
