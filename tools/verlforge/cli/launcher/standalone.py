"""The command that pip installs. It gets the locked tools on first use, and hands over to them.

The audit then runs on the same Python, packages and bubblewrap as it does under Bazel.
"""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import NoReturn

from verlforge.cli import __main__ as command_line
from verlforge.core.errors import run_main
from verlforge.download.toolchain.install import installed, once, some_packages

PACKAGES = (
    "installer",
    "packageurl-python",
    "packaging",
    "pip",
    "py-rattler",
    "pydantic",
    "pyelftools",
    "python-debian",
    "pyyaml",
    "requests",
    "zlib-ng",
    "zstandard",
)
"""The packages that the standalone commands import."""
_ERROR_STATUS = 2  # The audit's status 1 means that there are findings.


def main() -> NoReturn:
    command = next((word for word in sys.argv[1:] if not word.startswith("-")), "")
    if command not in command_line.STANDALONE:
        command_line.main(["--installed"])  # It only prints the help or an error.
    run_main(_hand_over, _ERROR_STATUS)


def _hand_over() -> NoReturn:
    python, crane = installed("runtime") / "bin/python3", installed("programs") / "bin/crane"
    # A link leads to our package alone, because those beside it were made for another Python.
    package = Path(__file__).resolve().parents[2]
    own = once("command", [repr(package)], lambda to: (to / "verlforge").symlink_to(package))
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    env.update(
        PYTHONHASHSEED="0",
        PYTHONPATH=f"{own}:{some_packages(PACKAGES)}",
        PYTHONPYCACHEPREFIX=str(own / "bytecode"),  # `pip uninstall` would leave it behind.
        PYTHONUTF8="1",
    )
    options = ["-s", "-P", "-m", "verlforge.cli", "--installed", f"--crane={crane}"]
    os.execve(python, [str(python), *options, *sys.argv[1:]], env)
