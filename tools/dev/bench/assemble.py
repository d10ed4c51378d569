"""Assembling a stack's prebuilt wheels, and then bumping one of them."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

from packaging.utils import canonicalize_name

from dev.bench.race import Race
from dev.bench.report import FAST, OURS, PIP, Row, at_least, ratio
from verlforge.config.definition import Definition
from verlforge.core.errors import UserError
from verlforge.core.lockfile import IMAGE_SET, LockedFile
from verlforge.download.http_failures import server_fix
from verlforge.download.simple_index import project_files
from verlforge.download.transfer import Client, TransferError
from verlforge.lock.context import LockContext

_COLD_TARGET, _BUMP_TARGET = 4, 20


def assemble_rows(
    definition: Definition, bump: str, bench: LockContext, peers: bool
) -> Iterator[Row]:
    locked = definition.current_lock().files(IMAGE_SET, "wheel")
    name, _, version = bump.partition("==")
    old = next((wheel for wheel in locked if wheel.name == canonicalize_name(name)), None)
    if not old or version in ("", old.version):
        raise UserError(
            f"--bump {bump} is no other version of a wheel in {definition.lock_file}.",
            "give NAME==VERSION of one that is pure Python.",
        )
    bumped = [_other_version(old, version, bench) if wheel == old else wheel for wheel in locked]
    laps = [dict(zip(lap, bench.downloaded(lap), strict=True)) for lap in (locked, bumped)]
    names = {wheel.name for wheel in locked}
    prune = [rule.model_dump() for rule in definition.stack.prune if rule.package in names]
    groups = {group: m for group, m in definition.stack.layers.items() if names.issuperset(m)}
    keys = {"prune": prune, "layers": groups}
    race = Race(definition, bench.store.scratch(), [PIP, FAST] * peers, keys, old.name)
    cold, after = race.run(laps)

    size = sum(wheel.size for wheel in locked) / 1e9
    yield Row(
        "Assemble and push, cold",
        f"the {len(locked)} wheels of {definition.name} ({size:.2f} GB), from an index to a "
        "registry, both on loopback. Each contender's daemon runs, and has pushed the base.",
        cold,
        ratio(cold, PIP),
        f"{_COLD_TARGET}x faster than {PIP}",
        at_least(ratio(cold, PIP), _COLD_TARGET),
        ratio(cold, FAST),
    )
    yield Row(
        "Bump one pin and push",
        f"then {old.name} {old.version} becomes {version}. Locking is not timed.",
        after,
        ratio(after, PIP),
        f"{_BUMP_TARGET}x faster than {PIP}; 2 layers sent at most",
        after[OURS]["layers_sent"] <= 2 and at_least(ratio(after, PIP), _BUMP_TARGET),
        ratio(after, FAST),
    )


def _other_version(old: LockedFile, version: str, bench: LockContext) -> LockedFile:
    filename = old.filename.replace(f"-{old.version}-", f"-{version}-")
    client, download = Client(bench.settings.ca_bundle), Path(bench.store.scratch(), filename)
    try:
        urls = project_files(client, bench.settings.pypi_indexes[0], old.name)
        client.save(urls[filename], download)
    except (TransferError, KeyError) as error:
        fix = server_fix(str(error), "VERLFORGE_PYPI_INDEX") or "give --bump a published version."
        raise UserError(f"cannot download {filename}: {error}", fix) from error
    new = bench.adopted(download, "wheel", old.name, version)
    return dataclasses.replace(new, path=f"{old.name}/{filename}")
