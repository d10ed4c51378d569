"""Downloads a locked file of any kind, including git trees and the blobs of images."""

import functools
from pathlib import Path

from verlforge.core.errors import UserError
from verlforge.core.files import sha256_of
from verlforge.core.lockfile import LockedFile
from verlforge.download.git import GitTree
from verlforge.download.http_files import download_file, fix_for_url
from verlforge.download.mirrored import copy_or_download
from verlforge.download.registry import Registry
from verlforge.sandbox.store import Store


def download_any(file: LockedFile, target: Path, registry: Registry) -> None:
    """Writes `target` only once its content has the locked hash."""
    if file.kind in ("git", "blob"):
        download = functools.partial(_download, file, registry)
        copy_or_download(file, target, registry.settings, download)
    else:
        download_file(file, target, registry.settings)


def _download(file: LockedFile, registry: Registry, target: Path) -> None:
    url, fix = file.details["url"], fix_for_url(file)
    if file.kind == "blob":
        registry.save_blob(f"{url}@sha256:{file.sha256}", target, fix)
    else:
        with Store(registry.settings) as store:
            tree = GitTree(url, file.details["commit"], registry.settings, store, fix)
            tree.write_archive(target)
    if (found := sha256_of(target)) != file.sha256:
        raise UserError(
            f"{file.filename} from {url}: SHA-256 is {found}, the lock has {file.sha256}.", fix
        )
