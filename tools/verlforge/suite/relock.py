"""Brings ci/lock.json up to date with the configuration."""

from __future__ import annotations

from verlforge.errors import UserError
from verlforge.models.hub import Hub
from verlforge.resolve.workbench import Upgrade, Workbench
from verlforge.suite.catalog import load_catalog
from verlforge.suite.config import CONFIG_FILE, VerlConfig, load_config
from verlforge.suite.lock import (
    LOCK_FILE,
    SourcePin,
    SuiteLock,
    read_suite_lock,
    requests_of,
    source_digests,
    write_suite_lock,
)
from verlforge.suite.sources import check_out, find_tests

_SOURCE_NAME = "verl"


def lock_suites(upgrade: Upgrade, bench: Workbench) -> None:
    config, previous = load_config(), read_suite_lock()
    requests = requests_of(config, load_catalog())
    names = {request.split()[1].partition("@")[0] for request in requests}
    if unknown := upgrade.names - names - {_SOURCE_NAME}:
        raise UserError(
            f"{CONFIG_FILE} requires nothing named {', '.join(sorted(unknown))}.",
            f"name one of {', '.join([*sorted(names), _SOURCE_NAME])}.",
        )
    hub = Hub(bench.settings)
    pins = {}
    for request in requests:
        kind, name, revision, *_ = [*request.replace("@", " ").split(), "main"]
        released = upgrade.everything or name in upgrade.names
        kept = None if released else previous.pins.get(request)
        pins[request] = kept or hub.pin(kind, name, revision)
    kept_source = None if upgrade.everything or _SOURCE_NAME in upgrade.names else previous.source
    lock = SuiteLock(pins, _pin_source(config, kept_source, bench) if config.repo_url else None)
    write_suite_lock(lock)
    before, after = _commits(previous), _commits(lock)
    for name in sorted({name for name, _ in before.items() ^ after.items()}):
        print(f"  {name}: {before.get(name, 'not locked')} -> {after.get(name, 'removed')}")
    print(f"Wrote {LOCK_FILE}." if lock != previous else f"{LOCK_FILE}: nothing changed.")


def _pin_source(config: VerlConfig, kept: SourcePin | None, bench: Workbench) -> SourcePin:
    requested, listed_for = source_digests(config)
    revision = config.repo_tag
    if kept and kept.requested == requested:
        if kept.listed_for == listed_for:
            return kept
        revision = kept.commit  # The tag may have moved since.
    commit = check_out(config.repo_url, revision, folder := bench.store.scratch(), bench.settings)
    tests = find_tests(folder / config.test_dir, config.model_names())
    return SourcePin(requested, commit, listed_for, tests)


def _commits(lock: SuiteLock) -> dict[str, str]:
    commits = {request: pin.commit for request, pin in lock.pins.items()}
    return commits | ({_SOURCE_NAME: lock.source.commit} if lock.source else {})
