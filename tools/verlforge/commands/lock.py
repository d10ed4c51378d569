"""Resolves a stack and writes its lock. Existing pins stay unless --upgrade releases them."""

from __future__ import annotations

import argparse
import os
from pathlib import Path

from packaging.utils import canonicalize_name

from verlforge.errors import UserError, run_main
from verlforge.host.discover import discover
from verlforge.lockfile import Lock, LockedFile, read_lock, write_lock
from verlforge.resolve.changes import describe_changes
from verlforge.resolve.stack import StackResolver
from verlforge.resolve.toolchain import FOLDER, TOOLS_LOCK, resolve_tools
from verlforge.resolve.workbench import Upgrade, Workbench
from verlforge.root.store import Store
from verlforge.stack.definition import STACK_FILE, load_definition, stack_names
from verlforge.suite.relock import lock_suites


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/bazel run //tools:lock --", description=__doc__)
    parser.add_argument(
        "stack",
        metavar="STACK",
        help="a folder of images/; `models` for ci/verl_config.yml; or `tools`",
    )
    parser.add_argument(
        "--upgrade",
        nargs="*",
        action="extend",
        metavar="NAME",
        help="move these packages, or all, to their newest allowed versions",
    )
    arguments = parser.parse_args()
    os.chdir(os.environ.get("BUILD_WORKSPACE_DIRECTORY", "."))
    upgrade = Upgrade(arguments.upgrade == [], frozenset(arguments.upgrade or ()))
    settings = discover(os.environ)
    if settings.ca_bundle:
        os.environ["SSL_CERT_FILE"] = settings.ca_bundle  # rattler reads no other setting.
    with Store(settings) as store:
        bench = Workbench(settings, store)
        if arguments.stack == "tools":
            _lock_tools(upgrade, bench)
        elif arguments.stack == "models":
            lock_suites(upgrade, bench)
        else:
            apt_debs = read_lock(TOOLS_LOCK).files("apt")
            _lock_stack(_enter_stack(arguments.stack), upgrade, bench, apt_debs)


def _lock_tools(upgrade: Upgrade, bench: Workbench) -> None:
    previous = read_lock(TOOLS_LOCK)
    _save(TOOLS_LOCK, previous, resolve_tools(previous, upgrade, bench))
    print(f"`git diff {FOLDER}/*.txt` shows what changed among the Python packages.")


def _lock_stack(name: str, upgrade: Upgrade, bench: Workbench, apt_debs: list[LockedFile]) -> None:
    definition = load_definition(name)
    previous = read_lock(definition.lock_file) if definition.lock_file.exists() else Lock({}, {})
    locked = {canonicalize_name(f.name) for files in previous.sets.values() for f in files}
    if unknown := sorted(n for n in upgrade.names if canonicalize_name(n) not in locked):
        raise UserError(
            f"{definition.lock_file} has no package named {', '.join(unknown)}.",
            "spell it as the lock does. conda's torch is named pytorch.",
        )
    lock = StackResolver(definition, previous, upgrade, bench, apt_debs).resolve()
    _save(definition.lock_file, previous, lock)


def _enter_stack(argument: str) -> str:
    """Takes cpu, //images:cpu and a path such as images/cpu, and moves to where images/ is."""
    folder = Path(argument.replace(":", "/").removesuffix(STACK_FILE))
    if (folder / STACK_FILE).is_file():
        os.chdir(folder.resolve().parents[1])
    name = folder.name
    if name not in stack_names():
        raise UserError(
            f"there is no images/{name}/{STACK_FILE}.",
            f"name one of {', '.join([*stack_names(), 'models', 'tools'])}.",
        )
    return name


def _save(path: Path, previous: Lock, lock: Lock) -> None:
    write_lock(path, lock)
    changes = list(describe_changes(previous, lock))
    print("\n".join([*changes, f"Wrote {path}."]) if changes else f"{path}: no package changed.")


if __name__ == "__main__":
    run_main(main)
