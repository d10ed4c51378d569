"""Downloads a locked file from whichever of this machine's registries has it."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from urllib.parse import quote

from verlforge.core.errors import UserError
from verlforge.core.host.settings import HostSettings
from verlforge.core.lockfile import LockedFile
from verlforge.download.http_clients import client_for, index_url
from verlforge.download.http_failures import server_fix
from verlforge.download.mirrored import copy_or_download
from verlforge.download.simple_index import project_files
from verlforge.download.transfer import Client, TransferError

SNAPSHOT_TIME = "%Y%m%dT%H%M%SZ"
# The archive imports an index some hours after the date that the index carries.
_SNAPSHOT_DELAYS = (timedelta(hours=6), timedelta(0), timedelta(days=2))
_OVERRIDES = {"deb": "VERLFORGE_DEBIAN_MIRROR", "conda": "VERLFORGE_CONDA_CHANNEL"}


def download_file(
    file: LockedFile, target: Path, settings: HostSettings, client: Client | None = None
) -> None:
    """Writes `target` only once its content has the locked hash."""
    if file.kind == "deb" and "url" not in file.details:
        client = client or Client(settings.ca_bundle, settings.debian_proxy)
    client = client or client_for(file.kind, settings)
    copy_or_download(file, target, settings, functools.partial(_download, file, settings, client))


def _download(file: LockedFile, settings: HostSettings, client: Client, target: Path) -> None:
    failures: list[TransferError] = []
    for url in _urls(file, settings, client, failures):
        try:
            client.save_checked(url, target, file.size, file.sha256)
        except TransferError as error:
            failures.append(error)
        else:
            return
    problem = "\n    ".join([f"cannot download {file.filename}:", *map(str, failures)])
    # Only a deb's first URL counts. The later ones are guesses at a copy that may not exist.
    causes = "\n".join(map(str, failures[:1] if file.kind == "deb" else failures))
    if "url" in file.details or "index" in file.details:
        raise UserError(problem, server_fix(causes, "VERLFORGE_MIRRORS") or fix_for_url(file))
    override = _OVERRIDES.get(file.kind, "VERLFORGE_PYPI_INDEX")
    fix = (
        f"set {override} to a mirror that has the locked file. If it was withdrawn, "
        f"run `tools/bazel run //tools:lock -- STACK --upgrade {file.name}`."
    )
    raise UserError(problem, server_fix(causes, override) or fix)


def fix_for_url(file: LockedFile) -> str:
    name = "base" if file.kind == "blob" else file.name
    return (
        "set VERLFORGE_MIRRORS to a mirror that has what was locked. If you trust the upstream "
        f"change, run `tools/bazel run //tools:lock -- STACK --upgrade {name}`."
    )


def _urls(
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
        own = file.details.get("index")
        for index in [index_url(own, settings)] if own else settings.pypi_indexes:
            try:
                yield project_files(client, index, _project(file))[file.filename]
            except TransferError as error:
                failures.append(error)
            except KeyError:
                failures.append(TransferError(index, "the index does not list the file"))


def _project(file: LockedFile) -> str:
    """Returns the normalised name, which is the only one that every index knows."""
    return re.sub(r"[-_.]+", "-", file.path.partition("/")[0]).lower()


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
