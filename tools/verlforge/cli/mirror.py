"""Copies the files of stacks and verlforge's own tools into a folder, for use with no network."""

import argparse
import os
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from verlforge.config.definition import load_definition, stacks_with_locks
from verlforge.config.lineage import stack_names
from verlforge.config.source_set import SourceSet
from verlforge.config.suite_files import SuiteFiles
from verlforge.config.suite_lock import read_suite_lock, requests_of
from verlforge.config.suites import load_catalog
from verlforge.config.verl_config import load_config
from verlforge.config.workspace import inside
from verlforge.core.errors import UserError, report
from verlforge.core.host.discover import discover
from verlforge.core.lockfile import Lock, read_lock
from verlforge.core.mirror_folder import VARIABLE
from verlforge.download.hub import Hub
from verlforge.download.mirror_export import Wanted, exclusive, export, files_of_lock, files_of_pin
from verlforge.download.registry import Registry
from verlforge.download.toolchain.wheels import TOOLCHAIN, export_wheels

# Only //tools:import, //tools:apptainer, the benchmark and our tests need these sets of the lock.
_UNMIRRORED_SETS = ("apptainer", "bazel_9", "docker", "importing", "platforms", "scanners")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="FOLDER", help="a new folder, or a mirror to add to")
    parser.add_argument(
        "stacks",
        metavar="STACK",
        nargs="+",
        help="a folder of images/, `models` for ci/verl_config.yml, or `all` for both kinds",
    )


def run(arguments: argparse.Namespace) -> None:
    crane, source_set = arguments.crane.resolve(), SourceSet(arguments.sources)
    # A shell leaves ~ alone inside quotes.
    folder = Path(arguments.folder).expanduser()
    folder = Path(os.environ.get("BUILD_WORKING_DIRECTORY", "."), folder).resolve()
    registry = Registry(crane, discover(os.environ))
    tools = read_lock(TOOLCHAIN / "lock.json")
    sets = {name: files for name, files in tools.sets.items() if name not in _UNMIRRORED_SETS}
    wanted = list(files_of_lock(Lock(tools.requested, sets), registry))
    with inside(Path(os.environ.get("BUILD_WORKSPACE_DIRECTORY", "."))):
        wanted += wanted_by(arguments.stacks, source_set, registry)

    with exclusive(folder) as mirror:
        outcome = export(wanted, mirror)
        for error in outcome.failed.values():
            report(f"error: {error}")
        report("Checking the tools' Python packages")
        export_wheels(mirror)
    if outcome.failed:
        raise UserError(
            f"{folder} lacks {', '.join(sorted(file.title for file in outcome.failed))}.",
            "follow the fix under each error above, then run this again. The other files are kept.",
        )
    added, kept = _amount(outcome.added), _amount(outcome.kept)
    print(f"Added {added} to the mirror; {kept} were there already. To use it:")
    print(f"  export {VARIABLE}={shlex.quote(str(folder))}")


def wanted_by(names: Sequence[str], source_set: SourceSet, registry: Registry) -> Iterator[Wanted]:
    suites = SuiteFiles.of(source_set)
    for name in names:
        if name == "all":
            # Under --config=upstream, a stack with no file of that set keeps its default one.
            every = sorted({*stacks_with_locks(source_set), *stacks_with_locks(SourceSet.DEFAULT)})
            every += ["models"] * suites.config.exists()
            yield from wanted_by(every, source_set, registry)
        elif name == "models":
            yield from _models(suites, Hub(registry.settings))
        elif (stack := Path(name.replace(":", "/")).name) in stack_names():
            yield from files_of_lock(load_definition(stack, source_set).current_lock(), registry)
        else:
            raise UserError(
                f"there is no stack named {name}.",
                f"name one of {', '.join([*stack_names(), 'models', 'all'])}, after the folder.",
            )


def _models(suites: SuiteFiles, hub: Hub) -> Iterator[Wanted]:
    config, pins = load_config(suites.config), read_suite_lock(suites.lock).pins
    for request in requests_of(config, load_catalog(suites.catalog)):
        if request not in pins:
            raise UserError(
                f"{suites.lock} does not pin the {request}.", f"{suites.how_to_lock()}."
            )
        yield from files_of_pin(pins[request], config.ci_model_cache, hub)


def _amount(files: Sequence[Wanted]) -> str:
    return f"{len(files)} locked files ({sum(file.size for file in files) / 1e9:.2f} GB)"
