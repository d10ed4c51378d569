"""What the programs behind Bazel actions share."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NoReturn

from verlforge.errors import run_main

Spec = Mapping[str, Any]
"""The JSON document that a rule hands to its program."""


def run_action(**steps: Callable[[Spec], None]) -> NoReturn:
    """Runs the step that the command line names: STEP SPEC_FILE."""
    step, spec_file = sys.argv[1:]
    run_main(lambda: steps[step](json.loads(Path(spec_file).read_text(encoding="utf-8"))))


def hashed_files(records: Iterable[Mapping[str, str]]) -> dict[Path, str]:
    """Reads a spec's list of downloads, each with its path and SHA-256."""
    return {Path(record["path"]): record["sha256"] for record in records}
