"""Gets a locked git tree or a locked blob of an image."""

from __future__ import annotations

from pathlib import Path

from verlforge.errors import UserError
from verlforge.fetch.locked import fix_at_publisher
from verlforge.files import sha256_of
from verlforge.lockfile import LockedFile
from verlforge.publisher.git import GitTree
from verlforge.publisher.registry import Registry
from verlforge.root.store import Store

KINDS = ("git", "blob")


def fetch_published(file: LockedFile, target: Path, registry: Registry) -> None:
    """Writes `target` only once its content has the locked hash."""
    url, fix = file.details["url"], fix_at_publisher(file)
    partial = target.with_name(target.name + ".partial")
    try:
        if file.kind == "blob":
            registry.save_blob(f"{url}@sha256:{file.sha256}", partial, fix)
        else:
            with Store(registry.settings) as store:
                tree = GitTree(url, file.details["commit"], registry.settings, store, fix)
                tree.write_archive(partial)
        if (found := sha256_of(partial)) != file.sha256:
            raise UserError(
                f"{file.filename} from {url}: SHA-256 is {found}, the lock has {file.sha256}.", fix
            )
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
