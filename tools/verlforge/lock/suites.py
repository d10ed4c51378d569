"""Brings ci/lock.json up to date with the configuration."""

from verlforge.archive.tree import TreeWriter
from verlforge.config.suite_files import SuiteFiles
from verlforge.config.suite_lock import (
    SourcePin,
    SuiteLock,
    read_suite_lock,
    requests_of,
    source_digests,
    write_suite_lock,
)
from verlforge.config.suites import load_catalog
from verlforge.config.test_files import find_tests
from verlforge.config.verl_config import VerlConfig, load_config
from verlforge.core.errors import UserError, report
from verlforge.core.model_pin import Pin
from verlforge.download.hub import DATASET_CARD, Hub
from verlforge.download.verl_source import git_tree
from verlforge.lock.context import LockContext, Upgrade
from verlforge.lock.costs import size_change

_SOURCE_NAME = "verl"


def lock_suites(
    files: SuiteFiles, upgrade: Upgrade, context: LockContext, write: bool = True
) -> None:
    config, previous = load_config(files.config), read_suite_lock(files.lock)
    requests = requests_of(config, load_catalog(files.catalog))
    names = {request.split()[1].partition("@")[0] for request in requests}
    if unknown := upgrade.names - names - {_SOURCE_NAME}:
        raise UserError(
            f"{files.config} requires nothing named {', '.join(sorted(unknown))}.",
            f"name one of {', '.join([*sorted(names), _SOURCE_NAME])}.",
        )
    hub = Hub(context.settings)
    pins = {}
    for request in requests:
        kind, name, revision, *_ = [*request.replace("@", " ").split(), "main"]
        upgraded = upgrade.everything or name in upgrade.names
        kept = None if upgraded else previous.pins.get(request)
        pins[request] = _with_card(kept, hub) if kept else hub.pin(kind, name, revision)
    kept_source = None if upgrade.everything or _SOURCE_NAME in upgrade.names else previous.source
    lock = SuiteLock(pins, _pin_source(config, kept_source, context) if config.repo_url else None)
    if write:
        write_suite_lock(lock, files.lock)
    before, after = _commits(previous), _commits(lock)
    for name in sorted({name for name, _ in before.items() ^ after.items()}):
        print(f"  {name}: {before.get(name, 'not locked')} -> {after.get(name, 'removed')}")
    if before != after:
        old, new = (
            sum(f.size for p in each.pins.values() for f in p.files) for each in (previous, lock)
        )
        print(f"The models and data sets: {size_change(old, new)}.")
    if lock == previous:
        print(f"{files.lock}: nothing {'changed' if write else 'would change'}.")
    else:
        print(f"Wrote {files.lock}." if write else f"{files.lock} was not written.")


def _with_card(pin: Pin, hub: Hub) -> Pin:
    """Older locks leave out a data set's README.md. It is added from the same commit."""
    if pin.kind != "dataset" or any(file.path == DATASET_CARD for file in pin.files):
        return pin
    try:
        return hub.pin(pin.kind, pin.name, pin.commit)
    except UserError:
        report(f"{hub.url} did not answer, so {pin.name} stays without its {DATASET_CARD}.")
        return pin


def _pin_source(config: VerlConfig, kept: SourcePin | None, context: LockContext) -> SourcePin:
    requested, listed_for = source_digests(config)
    revision = config.repo_tag
    if kept and kept.requested == requested:
        if kept.listed_for == listed_for:
            return kept
        revision = kept.commit  # The tag may have moved since.
    tree = git_tree(config.repo_url, revision, context.settings, context.store)
    TreeWriter(folder := context.store.scratch()).write(tree.entries("verl", with_submodules=False))
    tests = find_tests(folder / "verl" / config.test_dir, config.model_names())
    return SourcePin(requested, tree.commit, listed_for, tests)


def _commits(lock: SuiteLock) -> dict[str, str]:
    commits = {request: pin.commit for request, pin in lock.pins.items()}
    return commits | ({_SOURCE_NAME: lock.source.commit} if lock.source else {})
