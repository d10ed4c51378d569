"""Gets a locked file of any kind, also a git tree or a blob of an image."""

import functools
from pathlib import Path

from verlforge.core.errors import UserError
from verlforge.core.files import sha256_of
from verlforge.core.lockfile import LockedFile
from verlforge.download.git import GitTree
from verlforge.download.http_files import fetch, fix_for_url
from verlforge.download.mirrored import fetch_into
from verlforge.download.registry import Registry
from verlforge.sandbox.store import Store

_KINDS = ("git", "blob")


def fetch_any(file: LockedFile, target: Path, registry: Registry) -> None:
    """Writes `target` only once its content has the locked hash."""
    if file.kind in _KINDS:
        fetch_into(file, target, registry.settings, functools.partial(_download, file, registry))
    else:
        fetch(file, target, registry.settings)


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
