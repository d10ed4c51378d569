"""Chooses and downloads the releases to which a pin is moved, one for each round."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path

from packaging.version import Version

from dev.bench.measure import ROUNDS
from verlforge.core.errors import UserError
from verlforge.core.lockfile import LockedFile
from verlforge.download.http_clients import client_for
from verlforge.download.http_failures import server_fix
from verlforge.download.simple_index import project_files
from verlforge.download.transfer import TransferError
from verlforge.lock.context import LockContext

PURE = "py3-none-any.whl"


def other_releases(old: LockedFile, first: str, bench: LockContext) -> dict[LockedFile, Path]:
    client, files = client_for("wheel", bench.settings), []
    try:
        urls = project_files(client, bench.settings.pypi_indexes[0], old.name)
        names = {name.split("-")[1]: name for name in urls if name.endswith(PURE)}
        versions = steps(names, old.version, first)
        if len(versions) < ROUNDS or not names.keys() >= set(versions):
            raise UserError(
                f"{old.name} has too few pure-Python releases from {first or old.version} down.",
                f"name a published version that has {ROUNDS} minor releases before it.",
            )
        for version in versions:
            client.save(urls[names[version]], download := bench.store.scratch() / names[version])
            new = bench.adopted(download, "wheel", old.name, version)
            files.append(dataclasses.replace(new, path=f"{old.name}/{download.name}"))
    except TransferError as error:
        fix = server_fix(str(error), "VERLFORGE_PYPI_INDEX") or "check this machine's index."
        raise UserError(f"cannot download {old.name}: {error}", fix) from error
    return dict(zip(files, bench.downloaded(files), strict=True))


def steps(published: Iterable[str], locked: str, first: str = "") -> list[str]:
    """Steps down by minor releases, since a patch release would leave most files the same."""
    chosen = [first] if first else []
    for text in sorted(published, key=Version, reverse=True):
        minor = Version(text).release[:2]
        is_older = minor < Version(chosen[-1] if chosen else locked).release[:2]
        if is_older and minor != Version(locked).release[:2] and not Version(text).is_prerelease:
            chosen.append(text)
    return chosen[:ROUNDS]
