"""Lists the test files in verl's source."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path


def find_tests(folder: Path, models: Sequence[str] = ()) -> dict[str, list[str]]:
    """Maps each test file below `folder` to those of `models` that its text names."""
    found = {}
    for file in sorted(folder.rglob("*.py")):
        if fnmatchcase(file.name, "test_*.py") or fnmatchcase(file.name, "*_test.py"):
            words = set(re.findall(r"[\w.-]*\w", file.read_text(errors="replace")))
            found[str(file.relative_to(folder))] = [m for m in models if m.split("/")[1] in words]
    return found
