"""Tries libraries and programs inside an image. It may use only the standard library of 3.8.

`run_time_probe.py FOLDER` reads the questions in FOLDER/questions.json and writes
FOLDER/answers.json. An answer is empty if all is well, and otherwise says what went wrong.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

_TIMEOUT_S = 60
_FOLDER = Path(sys.argv[1])
_OPEN = """
import ctypes, sys
try:
    ctypes.CDLL(sys.argv[1], mode=1)
except OSError as error:
    sys.exit(str(error))
"""
_FIND = """
import ctypes.util, sys
sys.exit(not ctypes.util.find_library(sys.argv[1]) and "ctypes.util.find_library finds none")
"""


def run(*command: str) -> str:
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            timeout=_TIMEOUT_S,
            env={**os.environ, "LC_ALL": "C"},
            check=False,
        )
    except subprocess.TimeoutExpired:
        return "it hangs"
    except OSError as error:
        return str(error)
    lines = done.stderr.decode(errors="replace").strip().splitlines()
    said = [line for line in lines if "error" in line.lower()] or lines[-1:]
    return (said or [f"it exits with status {done.returncode}"])[0] if done.returncode else ""


def open_library(name: str) -> str:
    return run(sys.executable, "-S", "-c", _OPEN, name)


def find_library(name: str) -> str:
    return run(sys.executable, "-S", "-c", _FIND, name)


def build_extension(compiler: str) -> str:
    """Compiles and links a module as Triton does its launchers."""
    scheme = getattr(sysconfig, "get_default_scheme", lambda: "posix_prefix")()
    # Debian's own scheme points to /usr/local, which has no headers.
    headers = sysconfig.get_paths(scheme.replace("posix_local", "posix_prefix"))["include"]
    source, library = _FOLDER / "module.c", _FOLDER / "module.so"
    source.write_text("#include <Python.h>\nPyObject *one(void) { return PyLong_FromLong(1); }\n")
    return run(compiler, str(source), "-shared", "-fPIC", f"-I{headers}", "-o", str(library))


def _answer(question: list[str]) -> str:
    return str(globals()[question[0]](*question[1:]))


if __name__ == "__main__":
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        answers = list(pool.map(_answer, json.loads((_FOLDER / "questions.json").read_text())))
    (_FOLDER / "answers.json").write_text(json.dumps(answers))
