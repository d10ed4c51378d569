"""Checks that every test file is either run, or excluded for a reason that still holds."""

import sys
from collections.abc import Iterator
from pathlib import Path

from verlforge.config.test_files import find_tests
from verlforge.core.action import read_spec
from verlforge.core.errors import UserError, run_main
from verlforge.core.host.settings import load_settings
from verlforge.plan.suite_specs import Inventory, InventorySpec
from verlforge.sandbox.store import Store
from verlforge.testing.sandbox import SuiteSandbox

_HAS_MODULE = "import importlib.util, sys; sys.exit(not importlib.util.find_spec(sys.argv[1]))"


def inventory_faults(sandbox: SuiteSandbox, test: Inventory) -> Iterator[str]:
    folder = test.test_dir
    present = {f"{folder}/{path}" for path in find_tests(sandbox.source / folder)}
    if not present:
        yield f"{folder}/ has no test file"
    listed = {*test.files, *test.excluded_files}
    yield from (f"no target covers {path}" for path in sorted(present - listed))
    yield from (f"{path} is listed but no longer exists" for path in sorted(listed - present))
    for path, exclusion in test.excluded_files.items():
        module = exclusion.missing_module
        if module and sandbox.run(["python", "-c", _HAS_MODULE, module]).status == 0:
            yield f"{path} is excluded for lack of {module}, which the image now has"


def main() -> None:
    spec = read_spec(InventorySpec, Path(sys.argv[1]))
    test = spec.test
    with Store(load_settings()) as store:
        sandbox = SuiteSandbox(spec, store)
        if found := list(inventory_faults(sandbox, test)):
            heading = f"{test.catalog} does not match verl {sandbox.verl_version()}:"
            raise UserError(
                "\n    ".join([heading, *found]),
                "list each test file under `files` or, with a reason, under `excluded_files`, "
                "and remove the entries that no longer apply.",
            )
    print(
        f"{len(test.files)} test files have a target and {len(test.excluded_files)} are excluded."
    )


if __name__ == "__main__":
    run_main(main)
