"""Prints the plan of every stack of the working directory's workspace, for a repository rule.

Its one argument is that repository's folder.
"""

import json
import os
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any

from verlforge.config.definition import load_definition, own_stack_names
from verlforge.config.source_set import SourceSet
from verlforge.config.workspace import VERLFORGE, inside
from verlforge.core.errors import UserError, run_main
from verlforge.plan.checkouts import configured_checkouts, pack_checkout
from verlforge.plan.image import Planner
from verlforge.plan.targets import checkout_name, fetch_name


def _plans(
    source_set: SourceSet, checkouts: Collection[str], downloads: dict[str, Any]
) -> dict[str, Any]:
    plans: dict[str, Any] = {}
    for name in own_stack_names():
        try:
            definition = load_definition(name, source_set)
            lock = definition.current_lock()
            plans[name] = Planner(definition, lock, checkouts).plan()
        except UserError as error:
            # Only this stack's targets fail. The others, and the lock command, must still build.
            plans[name] = {"error": str(error)}
            continue
        for files in lock.sets.values():
            downloads |= {fetch_name(file): file.for_fetching().to_json() for file in files}
    return plans


def main() -> None:
    source_set, downloads = SourceSet.configured(), dict[str, Any]()
    with inside(Path.cwd()) as is_another:
        checkouts = configured_checkouts(os.environ)
        plans = {"main": _plans(source_set, checkouts, downloads)}
    if is_another:
        with inside(VERLFORGE):
            plans["verlforge"] = _plans(source_set, checkouts, downloads)
    for folder, checkout in checkouts.items():
        pack_checkout(checkout, Path(sys.argv[1], checkout_name(folder)))
    packed = {checkout_name(folder): str(checkout) for folder, checkout in checkouts.items()}
    found = {"plans": plans, "downloads": downloads, "checkouts": packed}
    print(json.dumps({**found, "source_set": source_set.value}))


if __name__ == "__main__":
    run_main(main)
