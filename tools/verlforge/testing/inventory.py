"""The test that every test file is run or excluded for a reason that still holds."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

from verlforge.core.action import Spec
from verlforge.core.errors import UserError, run_main
from verlforge.core.host.settings import load_settings
from verlforge.download.verl_source import find_tests
from verlforge.sandbox.store import Store
from verlforge.testing.sandbox import TestSandbox

_HAS_MODULE = "import importlib.util, sys; sys.exit(not importlib.util.find_spec(sys.argv[1]))"


def inventory_faults(room: TestSandbox, test: Spec) -> Iterator[str]:
    folder = test["test_dir"]
    present = {f"{folder}/{path}" for path in find_tests(room.source / folder)}
    if not present:
        yield f"{folder}/ has no test file"
    listed = {*test["files"], *test["excluded_files"]}
    yield from (f"no target covers {path}" for path in sorted(present - listed))
    yield from (f"{path} is listed but no longer exists" for path in sorted(listed - present))
    for path, exclusion in test["excluded_files"].items():
        module = exclusion["missing_module"]
        if module and room.run(["python", "-c", _HAS_MODULE, module]).status == 0:
            yield f"{path} is excluded for lack of {module}, which the image now has"


def main() -> None:
    spec = json.loads(Path(sys.argv[1]).read_text())
    with Store(load_settings()) as store:
        room = TestSandbox(spec, store)
        if found := list(inventory_faults(room, spec["test"])):
            raise UserError(
                "\n    ".join(
                    [
                        f"{spec['test']['catalog']} does not match verl {room.verl_version()}:",
                        *found,
                    ]
                ),
                "list each test file under `files` or, with a reason, under `excluded_files`.",
            )
    counts = len(spec["test"]["files"]), len(spec["test"]["excluded_files"])
    print("{} test files have a target and {} are excluded.".format(*counts))


if __name__ == "__main__":
    run_main(main)
