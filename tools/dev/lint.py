"""Runs ruff, mypy, buildifier and actionlint over the repository."""

import argparse
import os
import sys
from pathlib import Path

from verlforge.core import process
from verlforge.core.errors import run_main


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/bazel run //tools:lint --", description=__doc__)
    parser.add_argument("--fix", action="store_true", help="mend what can be mended")
    fix = parser.parse_args(sys.argv[3:]).fix
    buildifier, actionlint = (Path(path).resolve() for path in sys.argv[1:3])
    module = [sys.executable, "-m"]
    commands: list[list[str | Path]] = [
        [*module, "ruff", "check", *["--fix"] * fix],
        [*module, "ruff", "format", *["--check"] * (not fix)],
        [*module, "mypy"],
        [buildifier, *(["-lint=fix"] if fix else ["-lint=warn", "-mode=check"]), "-r", "."],
        # By its path, since actionlint's own search needs a git repository.
        [actionlint, ".github/workflows/ci.yml"],
    ]
    workspace = Path(os.environ.get("BUILD_WORKSPACE_DIRECTORY", "."))
    return max(process.run(command, cwd=workspace, capture=False).status for command in commands)


if __name__ == "__main__":
    run_main(main)
