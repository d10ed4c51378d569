"""Resolves a stack and writes its lock. Existing pins stay unless --upgrade is given."""

import argparse
import contextlib
import functools
import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from verlforge.cli.lock_target import BORROWED_FIX, locate, lock_context, upgrade_command
from verlforge.config.definition import Definition, load_definition, stacks_with_locks
from verlforge.config.lineage import STACK_FILE, stack_names
from verlforge.config.source_set import SourceSet
from verlforge.config.suite_files import SuiteFiles
from verlforge.config.workspace import VERLFORGE, inside, is_borrowed
from verlforge.core.disk_full import full_disk_explained
from verlforge.core.errors import UserError, report
from verlforge.core.lockfile import IMAGE_SET, Lock, read_lock, write_lock
from verlforge.lock.changes import describe_changes
from verlforge.lock.context import LockContext, Upgrade
from verlforge.lock.costs import describe_recompiles, describe_size, recompiles
from verlforge.lock.current import check_models, check_tools
from verlforge.lock.newer import Newer
from verlforge.lock.pins import Pins
from verlforge.lock.stack import StackResolver
from verlforge.lock.stack_lines import StackLines
from verlforge.lock.suites import lock_suites
from verlforge.lock.toolchain import FOLDER, TOOLS_LOCK, resolve_tools

_QUESTIONS = {
    "dry-run": "show what would move, the change in size and what would compile; write nothing",
    "check": "exit with status 1 if the lock is out of date; needs no network",
    "outdated": "show what --upgrade would move, and what is held back by what; write nothing",
}


@dataclass(frozen=True)
class _Options:
    source_set: SourceSet
    upgrade: Upgrade
    crane: Path
    question: str | None
    """With one of _QUESTIONS, nothing is written."""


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
    group = parser.add_mutually_exclusive_group()
    for name, text in _QUESTIONS.items():
        group.add_argument(
            f"--{name}", dest="question", action="store_const", const=name, help=text
        )


def run(arguments: argparse.Namespace) -> None:
    question = arguments.question
    if question in ("check", "outdated") and arguments.upgrade is not None:
        arguments.usage_error(f"--{question} takes no --upgrade; --dry-run previews an upgrade")
    everything = arguments.upgrade == [] or question == "outdated"
    upgrade = Upgrade(everything, frozenset(arguments.upgrade or ()))
    options = _Options(SourceSet(arguments.sources), upgrade, arguments.crane.resolve(), question)
    workspace, name = locate(arguments.stack)
    with inside(workspace):
        _run_jobs(_jobs(name, options), options)


def _run_jobs(jobs: dict[str, Callable[[], None]], options: _Options) -> None:
    failed = []
    for name, job in jobs.items():
        try:
            with full_disk_explained():
                job()
        except UserError as error:
            if len(jobs) == 1:
                raise
            # The other locks are still worth writing.
            report(f"error: {error}")
            failed.append(name)
    if failed and options.question:
        outcome = "not current" if options.question == "check" else "not resolved"
        raise UserError(f"{outcome}: {', '.join(failed)}.", "see the errors above.")
    if failed:
        raise UserError(
            f"not locked: {', '.join(failed)}. The other locks are written.",
            f"fix the errors above, then run {options.source_set.lock_command(failed[0])}.",
        )


def _jobs(target: str, options: _Options) -> dict[str, Callable[[], None]]:
    if target == "tools" and TOOLS_LOCK.exists():
        return {target: functools.partial(_tools, options)}
    source_set, suites = options.source_set, SuiteFiles.of(options.source_set)
    models: dict[str, Callable[[], None]] = {"models": functools.partial(_models, suites, options)}
    if target == "models":
        return models
    if target == "all" and options.upgrade.names:
        raise UserError(
            "`all` takes no names after --upgrade.",
            "name one stack, or leave out the names to upgrade every package.",
        )
    if target not in (known := [*stack_names(), "models", "all"]):
        raise UserError(
            f"there is no images/{target}/{STACK_FILE}.", f"name one of {', '.join(known)}."
        )
    names = stacks_with_locks(source_set) if target == "all" else [target]
    jobs: dict[str, Callable[[], None]] = {
        name: functools.partial(_stack, name, options) for name in names
    }
    with_models = target == "all" and suites.source_set is source_set and suites.config.exists()
    return jobs | models if with_models else jobs


def _models(files: SuiteFiles, options: _Options) -> None:
    if options.question == "check":
        check_models(files)
        print(f"{files.lock} is current.")
        return
    with lock_context(options.crane) as context:
        lock_suites(files, options.upgrade, context, write=not options.question)


def _tools(options: _Options) -> None:
    if options.question == "check":
        check_tools()
        print(f"{TOOLS_LOCK} and {FOLDER}/*.txt are current.")
        return
    previous = read_lock(TOOLS_LOCK)
    with lock_context(options.crane) as context:
        if options.question:
            _preview_tools(previous, options.upgrade, context)
            return
        _finish(TOOLS_LOCK, previous, resolve_tools(previous, options.upgrade, context), write=True)
    print(f"`git diff {FOLDER}/*.txt` shows what changed among the Python packages.")


def _preview_tools(previous: Lock, upgrade: Upgrade, context: LockContext) -> None:
    """pip-tools writes in place, so it works on a copy."""
    shutil.copytree(FOLDER, (copy := context.store.scratch()) / FOLDER)
    with contextlib.chdir(copy):
        lock = resolve_tools(previous, upgrade, context)
    for file in sorted(FOLDER.glob("*.txt")):
        before, after = Pins.read(file).versions, Pins.read(copy / file).versions
        for name in sorted({name for name, _ in before.items() ^ after.items()}):
            print(
                f"{file}: {name} {before.get(name, 'not locked')} -> {after.get(name, 'removed')}"
            )
    _finish(TOOLS_LOCK, previous, lock, write=False)


def _stack(name: str, options: _Options) -> None:
    definition = load_definition(name, options.source_set)
    if options.question == "check":
        definition.current_lock()
        print(f"{definition.lock_file} is current.")
    elif options.question == "outdated":
        with lock_context(options.crane) as context:
            _outdated(definition, options, context)
    elif is_borrowed(definition.lock_file.parent):
        raise UserError(
            f"{name} uses verlforge's own {definition.lock_file}, which is locked already.",
            BORROWED_FIX,
        )
    else:
        with lock_context(options.crane) as context:
            _lock_stack(definition, options, context)


def _lock_stack(definition: Definition, options: _Options, context: LockContext) -> None:
    report(f"{'Resolving' if options.question else 'Locking'} {definition.stack_file}")
    # A first lock starts from the pins of the stack that this one extends.
    owner = next((each for each in definition.lock_owners if each.lock_file.exists()), None)
    previous, upgrade = read_lock(owner.lock_file) if owner else Lock({}, {}), options.upgrade
    pins = [file for files in previous.sets.values() for file in files]
    locked = {canonicalize_name(file.name) for file in pins}
    if unknown := sorted(n for n in upgrade.names if canonicalize_name(n) not in locked):
        raise UserError(
            f"{definition.lock_file} has no package named {', '.join(unknown)}.",
            "spell it as the lock does. conda's torch is named pytorch.",
        )
    resolver = _resolver(definition, previous, upgrade, context)
    lock, parent = resolver.resolve(), None
    if owner and owner != definition.lock_owners[0]:
        parent = load_definition(owner.name, owner.source_set)
    builds = recompiles(previous, lock, definition, parent)
    costs = [describe_size(previous, lock), *describe_recompiles(builds)]
    costs = costs if builds or any(describe_changes(previous, lock)) else []
    _finish(definition.lock_file, previous, lock, not options.question, costs)
    newer = Newer(definition, resolver, StackLines(definition, options.source_set))
    try:
        for warning in newer.far_behind(upgrade.kept(previous.files(IMAGE_SET))):
            report(warning)
    except UserError as error:  # The lock is right all the same.
        report(f"warning: cannot tell whether a package is far behind, because {error.problem}")


def _outdated(definition: Definition, options: _Options, context: LockContext) -> None:
    path, source_set = definition.lock_file, options.source_set
    previous = definition.current_lock()
    report(f"Resolving {definition.stack_file}")
    definition = definition.as_locked(previous)
    resolver = _resolver(definition, previous, options.upgrade, context)
    upgraded = resolver.without_builds()
    locked = Lock({}, {name: previous.files(name) for name in upgraded.sets})
    command = upgrade_command(source_set, definition.name)
    if not (changes := list(describe_changes(locked, upgraded))):
        print(f"{command} would move nothing in the image.")
    else:
        print("\n".join([f"{command} would move these:", *changes]))
        if is_borrowed(path.parent):
            print(f"{path} is verlforge's own. {BORROWED_FIX.capitalize()}")
    report("Looking for newer releases")
    held = list(Newer(definition, resolver, StackLines(definition, source_set)).held_back())
    print("\n".join(["Held back even then:", *held]) if held else "Nothing is held back.")


def _resolver(
    definition: Definition, previous: Lock, upgrade: Upgrade, context: LockContext
) -> StackResolver:
    apt_debs = read_lock(VERLFORGE / TOOLS_LOCK).files("apt")
    return StackResolver(definition, previous, upgrade, context, apt_debs)


def _finish(path: Path, previous: Lock, lock: Lock, write: bool, costs: Iterable[str] = ()) -> None:
    if write:
        write_lock(path, lock)
    changes = list(describe_changes(previous, lock))
    if write:
        outcome = f"Wrote {path}." if changes else f"{path}: no package changed."
    else:
        outcome = f"{path} was not written." if changes else f"{path}: no package would change."
    print("\n".join([*changes, *costs, outcome]), flush=True)
