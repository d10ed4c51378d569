"""Prints the plan of every stack in the working directory, for a repository rule."""

import json
from typing import Any

from verlforge.errors import UserError, run_main
from verlforge.stack.definition import load_definition, stack_names
from verlforge.stack.plan import Planner, fetch_name


def main() -> None:
    plans: dict[str, Any] = {}
    downloads: dict[str, Any] = {}
    for name in stack_names():
        try:
            definition = load_definition(name)
            lock = definition.current_lock()
            plans[name] = Planner(definition, lock).plan()
        except UserError as error:
            # Only this stack's targets fail. The others, and the lock command, must still build.
            plans[name] = {"error": str(error)}
            continue
        for files in lock.sets.values():
            downloads |= {fetch_name(file): file.for_fetching().to_json() for file in files}
    print(json.dumps({"plans": plans, "downloads": downloads}))


if __name__ == "__main__":
    run_main(main)
