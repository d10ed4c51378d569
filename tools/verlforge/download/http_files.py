"""Gets a locked file from whichever of this machine's registries has it."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from urllib.parse import quote

from verlforge.core.errors import UserError
from verlforge.core.host.settings import HostSettings
from verlforge.core.lockfile import LockedFile
from verlforge.download.mirrored import fetch_into
from verlforge.download.simple_index import project_files
from verlforge.download.transfer import Client, TransferError

SNAPSHOT_TIME = "%Y%m%dT%H%M%SZ"
# The archive imports an index some hours after the date that the index carries.
_SNAPSHOT_DELAYS = (timedelta(hours=6), timedelta(0), timedelta(days=2))
_OVERRIDES = {"deb": "VERLFORGE_DEBIAN_MIRROR", "conda": "VERLFORGE_CONDA_CHANNEL"}


def fetch(
    file: LockedFile, target: Path, settings: HostSettings, client: Client | None = None
) -> None:
    """Writes `target` only once its content has the locked hash."""
    from_debian = file.kind == "deb" and "url" not in file.details
    client = client or Client(settings.ca_bundle, settings.debian_proxy * from_debian)
    fetch_into(file, target, settings, functools.partial(_download, file, settings, client))


def _download(file: LockedFile, settings: HostSettings, client: Client, target: Path) -> None:
    failures: list[TransferError] = []
    for url in _addresses(file, settings, client, failures):
        try:
            client.save_checked(url, target, file.size, file.sha256)
        except TransferError as error:
            failures.append(error)
        else:
            return
    problem = "\n    ".join([f"cannot fetch {file.filename}:", *map(str, failures)])
    if "url" in file.details:
        raise UserError(problem, fix_for_url(file))
    override = _OVERRIDES.get(file.kind, "VERLFORGE_PYPI_INDEX")
    raise UserError(
        problem,
        f"run `tools/bazel run //tools:doctor`, or set {override} to a mirror that has the file. "
        f"If it was withdrawn, run `tools/bazel run //tools:lock -- STACK --upgrade {file.name}`.",
    )


def fix_for_url(file: LockedFile) -> str:
    name = "base" if file.kind == "blob" else file.name
    return (
        "set VERLFORGE_MIRRORS to a mirror that has what was locked. If its publisher changed or "
        f"withdrew it and you trust them, lock the stack again with `--upgrade {name}`."
    )


def _addresses(
    file: LockedFile, settings: HostSettings, client: Client, failures: list[TransferError]
) -> Iterator[str]:
    path = quote(file.path)
    if file.kind == "conda":
        yield f"{settings.conda_channel}/{path}"
    elif file.kind == "deb":
        yield from (f"{archive}/{path}" for archive in _archives(file, settings))
    elif "url" in file.details:
        yield settings.mirrored(file.details["url"])
    else:
        for index in settings.pypi_indexes:
            try:
                yield project_files(client, index, file.path.partition("/")[0])[file.filename]
            except TransferError as error:
                failures.append(error)
            except KeyError:
                failures.append(TransferError(index, "the index does not list the file"))


def _archives(deb: LockedFile, settings: HostSettings) -> Iterator[str]:
    if "url" in deb.details:
        yield settings.mirrored(deb.details["url"])
        snapshot = settings.mirrored(deb.details.get("snapshot", ""))
    else:
        yield from settings.debian_mirrors
        snapshot = settings.debian_snapshot
    if snapshot and "seen" in deb.details:
        seen = datetime.strptime(deb.details["seen"], SNAPSHOT_TIME)
        yield from (f"{snapshot}/{seen + delay:{SNAPSHOT_TIME}}" for delay in _SNAPSHOT_DELAYS)
