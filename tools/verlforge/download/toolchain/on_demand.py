"""Finds a locked program that few commands need, and installs it the first time."""

import os
import tempfile
from pathlib import Path

from verlforge.core import process
from verlforge.core.errors import UserError


def locked_program(name: str) -> Path:
    """Takes the name of a set of the tools' lock, which is also that of its program."""
    # The installer runs on the machine's own Python, which has pip.
    command = ["python3", "-B", "-m", "verlforge.download.toolchain.install_command", name]
    env = {**os.environ, "PYTHONPATH": str(Path(__file__).resolve().parents[3])}
    with tempfile.TemporaryFile() as output:
        if process.run(command, env=env, capture=False, output=output).status != 0:
            raise UserError(
                f"{name} could not be installed.",
                "follow the fix above. If there is none, check that python3 is on PATH.",
            )
        output.seek(0)
        return Path(os.fsdecode(output.read().strip()), "bin", name)
