"""Runs a program of the tools' lock with the user's arguments, in the user's folder."""

import os
import sys

from verlforge.core.errors import run_main
from verlforge.core.host.settings import revealed
from verlforge.download.toolchain.on_demand import locked_program

# Our launcher sets these, and Apptainer would hand them on to the container.
_OWN_VARIABLES = ("PYTHONHASHSEED", "PYTHONPATH", "PYTHONUTF8")


def main() -> None:
    program = locked_program(sys.argv[1])
    env = {k: v for k, v in revealed(os.environ).items() if k not in _OWN_VARIABLES}
    env["PATH"] = f"{program.parent}:{env.get('PATH', os.defpath)}"
    env["PWD"] = env.get("BUILD_WORKING_DIRECTORY") or os.getcwd()
    os.chdir(env["PWD"])
    os.execve(program, [str(program), *sys.argv[2:]], env)


if __name__ == "__main__":
    run_main(main)
