"""Says who requires a package of a stack, and what holds it at its version. It writes no lock."""

import argparse
from collections.abc import Sequence

from verlforge.cli.lock_target import BORROWED_FIX, locate, lock_context, upgrade_command
from verlforge.config.definition import load_definition
from verlforge.config.lineage import STACK_FILE, stack_names
from verlforge.config.source_set import SourceSet
from verlforge.config.workspace import inside, is_borrowed
from verlforge.core.errors import UserError, report
from verlforge.core.lockfile import read_lock
from verlforge.lock.locked_image import LockedImage
from verlforge.lock.stack_lines import StackLines
from verlforge.lock.why import Why


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("stack", metavar="STACK", help="a folder of images/")
    parser.add_argument(
        "package",
        metavar="PACKAGE",
        help="the name of a wheel, a conda package, a deb or a native package",
    )


def run(arguments: argparse.Namespace) -> None:
    if not arguments.package.strip():
        arguments.usage_error("PACKAGE is empty")
    crane, source_set = arguments.crane.resolve(), SourceSet(arguments.sources)
    workspace, name = locate(arguments.stack)
    with inside(workspace):
        if name not in stack_names():
            raise UserError(
                f"there is no images/{name}/{STACK_FILE}.",
                f"name one of {', '.join(stack_names())}.",
            )
        definition = load_definition(name, source_set)
        owner = next((each for each in definition.lock_owners if each.lock_file.exists()), None)
        lock = read_lock(owner.lock_file) if owner else definition.current_lock()
        if owner and (changed := definition.changed_since(lock)):
            report(
                f"warning: this answer comes from {owner.lock_file}, which was written before "
                f"{', '.join(f'`{key}`' for key in changed)} changed."
            )
        upgrades: list[Sequence[str]] = []

        def upgrading(names: Sequence[str]) -> str:
            upgrades.append(names)
            return upgrade_command(source_set, name, names)

        with lock_context(crane) as context:
            definition = definition.as_locked(lock)
            image = LockedImage(definition, lock, StackLines(definition, source_set), context)
            for line in Why(image, upgrading).answer(arguments.package):
                print(line, flush=True)
        if upgrades and is_borrowed(definition.lock_file.parent):
            print(f"\n{definition.lock_file} is verlforge's own. {BORROWED_FIX.capitalize()}")
