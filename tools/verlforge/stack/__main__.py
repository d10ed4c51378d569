"""Prints the plan of every stack in the working directory, for a repository rule.

Its one argument is that repository's folder.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

from verlforge.errors import UserError, run_main
from verlforge.stack.checkouts import configured_checkouts, pack_checkout
from verlforge.stack.definition import load_definition, stack_names
from verlforge.stack.labels import checkout_name, fetch_name
from verlforge.stack.plan import Planner
from verlforge.stack.source_set import SourceSet


def main() -> None:
    source_set, checkouts = SourceSet.configured(), configured_checkouts(os.environ)
    plans: dict[str, Any] = {}
    downloads: dict[str, Any] = {}
    for name in stack_names():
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
    for folder, checkout in checkouts.items():
        pack_checkout(checkout, Path(sys.argv[1], checkout_name(folder)))
    packed = {checkout_name(folder): str(checkout) for folder, checkout in checkouts.items()}
    found = {"plans": plans, "downloads": downloads, "checkouts": packed}
    print(json.dumps({**found, "source_set": source_set.value}))


if __name__ == "__main__":
    run_main(main)
