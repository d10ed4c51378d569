"""Runs ruff, mypy, buildifier and actionlint over the repository."""

import argparse
import os
import sys
from pathlib import Path

from verlforge.core import process


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--fix", action="store_true", help="apply the automatic fixes")


def run(arguments: argparse.Namespace) -> int:
    fix, programs = arguments.fix, arguments.programs.absolute()
    buildifier, actionlint = programs / "buildifier", programs / "actionlint"
    module = [sys.executable, "-m"]
    commands: list[list[str | Path]] = [
        [*module, "ruff", "check", *["--fix"] * fix],
        [*module, "ruff", "format", *["--check"] * (not fix)],
        [*module, "mypy"],
        *[[buildifier, "-lint=fix", "-r", "."]] * fix,
        # Fixing is silent about the warnings that it cannot fix.
        [buildifier, "-lint=warn", "-mode=check", "-r", "."],
        # The file is named because actionlint's own search needs a git repository.
        [actionlint, ".github/workflows/ci.yml"],
    ]
    workspace = Path(os.environ.get("BUILD_WORKSPACE_DIRECTORY", "."))
    return max(process.run(command, cwd=workspace, capture=False).status for command in commands)
