"""Resolves a stack and writes its lock. Existing pins stay unless --upgrade is given."""

import argparse
import functools
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from packaging.utils import canonicalize_name

from verlforge.config.definition import load_definition, stacks_with_locks
from verlforge.config.lineage import STACK_FILE, stack_names
from verlforge.config.source_set import SourceSet
from verlforge.config.suite_files import SuiteFiles
from verlforge.config.workspace import VERLFORGE, inside, is_borrowed
from verlforge.core.errors import UserError, report
from verlforge.core.host.discover import discover
from verlforge.core.lockfile import Lock, LockedFile, read_lock, write_lock
from verlforge.lock.changes import describe_changes
from verlforge.lock.context import LockContext, Upgrade
from verlforge.lock.stack import StackResolver
from verlforge.lock.suites import lock_suites
from verlforge.lock.toolchain import FOLDER, TOOLS_LOCK, resolve_tools
from verlforge.sandbox.store import Store

_Job = Callable[[LockContext], None]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "stack",
        metavar="STACK",
        help="a folder of images/, `models` for ci/verl_config.yml, `all` for both, or `tools`",
    )
    parser.add_argument(
        "--upgrade",
        nargs="*",
        action="extend",
        metavar="NAME",
        help="move these packages, or all, to their newest allowed versions",
    )


def run(arguments: argparse.Namespace) -> None:
    crane, source_set = arguments.crane.resolve(), SourceSet(arguments.sources)
    upgrade = Upgrade(arguments.upgrade == [], frozenset(arguments.upgrade or ()))
    workspace, name = _locate(arguments.stack)
    with inside(workspace):
        _run_jobs(_jobs(name, source_set, upgrade), source_set, crane)


def _run_jobs(jobs: dict[str, _Job], source_set: SourceSet, crane: Path) -> None:
    settings = discover(os.environ)
    if settings.ca_bundle:
        os.environ["SSL_CERT_FILE"] = settings.ca_bundle  # rattler reads no other setting.
    failed = []
    for name, job in jobs.items():
        try:
            with Store(settings) as store:
                job(LockContext(settings, store, crane))
        except UserError as error:
            if len(jobs) == 1:
                raise
            # The other locks are still worth writing.
            report(f"error: {error}")
            failed.append(name)
    if failed:
        raise UserError(
            f"not locked: {', '.join(failed)}. The other locks are written.",
            f"fix the errors above, then run {source_set.lock_command(failed[0])}.",
        )


def _jobs(target: str, source_set: SourceSet, upgrade: Upgrade) -> dict[str, _Job]:
    if target == "tools" and TOOLS_LOCK.exists():
        return {target: functools.partial(_lock_tools, upgrade)}
    suites = SuiteFiles.of(source_set)
    models: dict[str, _Job] = {"models": functools.partial(lock_suites, suites, upgrade)}
    if target == "models":
        return models
    apt_debs = read_lock(VERLFORGE / TOOLS_LOCK).files("apt")
    if target == "all" and upgrade.names:
        raise UserError(
            "`all` takes no names after --upgrade.",
            "name one stack, or leave out the names to upgrade every package.",
        )
    if target not in (known := [*stack_names(), "models", "all"]):
        raise UserError(
            f"there is no images/{target}/{STACK_FILE}.", f"name one of {', '.join(known)}."
        )
    names = stacks_with_locks(source_set) if target == "all" else [target]
    jobs: dict[str, _Job] = {
        name: functools.partial(_lock_stack, name, source_set, upgrade, apt_debs) for name in names
    }
    with_models = target == "all" and suites.source_set is source_set and suites.config.exists()
    return jobs | models if with_models else jobs


def _lock_tools(upgrade: Upgrade, context: LockContext) -> None:
    previous = read_lock(TOOLS_LOCK)
    _save(TOOLS_LOCK, previous, resolve_tools(previous, upgrade, context))
    print(f"`git diff {FOLDER}/*.txt` shows what changed among the Python packages.")


def _lock_stack(
    name: str,
    source_set: SourceSet,
    upgrade: Upgrade,
    apt_debs: Sequence[LockedFile],
    context: LockContext,
) -> None:
    definition = load_definition(name, source_set)
    if is_borrowed(definition.lock_file.parent):
        raise UserError(
            f"{name} uses verlforge's own {definition.lock_file}, which is locked already.",
            "to change what is locked, extend the stack and set `wheels`, `native` or the like.",
        )
    report(f"Locking {definition.stack_file}")
    # A first lock starts from the pins of the stack that this one extends.
    existing = (owner.lock_file for owner in definition.lock_owners if owner.lock_file.exists())
    previous = next(map(read_lock, existing), Lock({}, {}))
    locked = {canonicalize_name(f.name) for files in previous.sets.values() for f in files}
    if unknown := sorted(n for n in upgrade.names if canonicalize_name(n) not in locked):
        raise UserError(
            f"{definition.lock_file} has no package named {', '.join(unknown)}.",
            "spell it as the lock does. conda's torch is named pytorch.",
        )
    lock = StackResolver(definition, previous, upgrade, context, apt_debs).resolve()
    _save(definition.lock_file, previous, lock)


def _locate(argument: str) -> tuple[Path, str]:
    """Returns the workspace and the stack's name, given cpu, //images:cpu or images/cpu."""
    workspace = Path(os.environ.get("BUILD_WORKSPACE_DIRECTORY", "."))
    folder = Path(argument.replace(":", "/"))
    folder = folder.parent if folder.suffix == ".yaml" else folder
    if any((workspace / folder).glob("stack*.yaml")):
        workspace = (workspace / folder).resolve().parents[1]
    return workspace, folder.name


def _save(path: Path, previous: Lock, lock: Lock) -> None:
    write_lock(path, lock)
    changes = list(describe_changes(previous, lock))
    print("\n".join([*changes, f"Wrote {path}."]) if changes else f"{path}: no package changed.")
