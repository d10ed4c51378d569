"""Writes the plan of every stack of the working directory's workspace, for a repository rule.

Its arguments are that repository's folder, and what verlforge's own labels start with.
"""

import contextlib
import functools
import gc
import json
import os
import re
import sys
from collections.abc import Collection
from dataclasses import asdict, dataclass
from pathlib import Path

from verlforge.config.definition import load_definition
from verlforge.config.lineage import IMAGES, StackLocation, own_stack_names
from verlforge.config.native import THIRD_PARTY
from verlforge.config.source_set import SourceSet
from verlforge.config.workspace import VERLFORGE, inside, is_borrowed, watched_paths
from verlforge.core.errors import UserError, explained, run_main
from verlforge.core.files import sha256_of
from verlforge.plan.checkouts import checkout_name, configured_checkouts, pack_checkout
from verlforge.plan.image import ImagePlan, Planner
from verlforge.plan.preflight import hold_builds
from verlforge.plan.starlark import as_json, write_constants
from verlforge.plan.targets import SharedTargets


@dataclass(frozen=True)
class FailedPlan:
    """Only this stack's targets fail. The other stacks, and the lock command, still build."""

    error: str
    native: list[str] | None
    """The folders whose targets for this stack fail too. None means all, since it is unknown."""
    borrowed: list[str]


def plan_stacks(
    source_set: SourceSet, targets: SharedTargets, checkouts: Collection[str] = ()
) -> dict[str, ImagePlan | FailedPlan]:
    load = functools.cache(lambda name: load_definition(name, source_set))

    def rank(name: str) -> tuple[bool, str]:
        with contextlib.suppress(Exception):  # The planning below reports it.
            definition = load(name)
            return bool(definition.changed_by), sha256_of(definition.lock_file)
        return False, ""

    plans: dict[str, ImagePlan | FailedPlan] = {}
    # Of two builds that would have one name, the first gets it. Renaming must not change which.
    for name in sorted(own_stack_names(), key=rank):
        stack_file = StackLocation.of(name, source_set).stack_file
        folders: list[str] | None = None if stack_file.exists() else []
        try:
            definition = load(name)
            folders = list(definition.recipes)
            with explained():
                plans[name] = Planner(
                    definition, definition.current_lock(), targets, checkouts
                ).plan()
        except Exception as error:
            crash = UserError(
                f"verlforge failed while planning {stack_file}: {error!r}.",
                "undo the last change to that stack, its recipes or its lock, and report this bug.",
            )
            every = [folder.name for folder in THIRD_PARTY.glob("*/")]
            borrowed = [f for f in every if is_borrowed(THIRD_PARTY / f)]
            message = str(error if isinstance(error, UserError) else crash)
            plans[name] = FailedPlan(message, folders, borrowed)
    return plans


def _declares_images(workspace: Path) -> bool:
    files = filter(Path.is_file, (workspace / IMAGES / name for name in ("BUILD.bazel", "BUILD")))
    text = next((file.read_bytes() for file in files), b"")
    return bool(re.search(rb"\bverl_image\(", re.sub(rb"#.*", b"", text)))


def main() -> None:
    gc.disable()  # Every edit of a stack waits for this, and nearly all objects live to the end.
    repository, source_set = Path(sys.argv[1]), SourceSet.configured()
    targets = SharedTargets(verlforge=sys.argv[2], stacks=f"@@{repository.name}")
    package = f"@@//{IMAGES}" if _declares_images(Path.cwd()) else f"{targets.stacks}//"
    with inside(Path.cwd()) as is_another:
        checkouts = configured_checkouts(os.environ)
        images = {"main": plan_stacks(source_set, targets, checkouts)}
    if is_another:
        with inside(VERLFORGE):
            targets.own = targets.verlforge
            images["verlforge"] = plan_stacks(source_set, targets, checkouts)
    if source_set is SourceSet.UPSTREAM:
        plans = (plan for of_one in images.values() for plan in of_one.values())
        hold_builds((plan.preflight for plan in plans if isinstance(plan, ImagePlan)), targets)
    for folder, checkout in checkouts.items():
        pack_checkout(checkout, repository / checkout_name(folder))
    shared = {name: [type(target).__name__, target] for name, target in targets.by_name.items()}
    write_constants(repository / "plans.bzl", IMAGES=images, SHARED_TARGETS=shared)
    write_constants(
        repository / "settings.bzl", SHARED_PACKAGE=package, SOURCE_SET=source_set.value
    )
    packed = {checkout_name(folder): str(checkout) for folder, checkout in checkouts.items()}
    requests = [asdict(request) for _, request in sorted(targets.files.items())]
    (repository / "files.json").write_text(json.dumps(requests))
    found = {"checkouts": packed, "watched": watched_paths()}
    sys.stdout.buffer.write(os.fsencode(as_json(found)))


if __name__ == "__main__":
    run_main(main)
