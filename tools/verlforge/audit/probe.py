"""Inspects an image's Python from inside. It may use only the standard library of 3.8.

`probe.py MODE FOLDER` reads FOLDER/request.json and appends JSON lines to FOLDER/answers.
"""

from __future__ import annotations

import enum
import importlib
import importlib.machinery
import importlib.util
import json
import os
import platform
import signal
import sys
import traceback
import types
from pathlib import Path
from typing import Any, Callable

_TIMEOUT_S = 300
_MODE, _FOLDER = sys.argv[1], Path(sys.argv[2])


def _answer(**fields: Any) -> None:
    with (_FOLDER / "answers").open("a") as answers:
        answers.write(json.dumps(fields) + "\n")


def _described(error: BaseException) -> dict[str, Any]:
    """Returns the error's text, where it was raised, and the messages of its causes."""
    chain: list[BaseException] = [error]
    while (cause := chain[-1].__cause__ or chain[-1].__context__) and cause not in chain:
        chain.append(cause)
    frames = [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
    return {
        "error": f"{type(error).__name__}: {error}",
        "causes": " ".join(map(str, chain)),
        "frames": [name for name in frames[1:] if name.startswith("/") and name != __file__],
        "missing": error.name if isinstance(error, ModuleNotFoundError) else None,
    }


def _in_child(work: Callable[[], None]) -> str:
    """Returns how the child died, if it did."""
    if not (child := os.fork()):
        signal.alarm(_TIMEOUT_S)
        work()
        os._exit(0)
    status = os.waitpid(child, 0)[1]
    if os.WIFSIGNALED(status):
        hung = os.WTERMSIG(status) == signal.SIGALRM
        return "it hangs" if hung else f"Python dies of {signal.Signals(os.WTERMSIG(status)).name}"
    return f"Python exits with status {os.WEXITSTATUS(status)}" if status else ""


def describe(_: Any) -> None:
    version = platform.python_version()
    markers = {"python_version": version.rpartition(".")[0], "python_full_version": version}
    _answer(
        executable=sys.executable,
        path=sys.path,
        suffixes=importlib.machinery.EXTENSION_SUFFIXES,
        markers={**markers, "implementation_version": version},
    )


def _is_namespace(name: str) -> bool:
    """Whether several distributions share this package, as they share google.cloud."""
    parents = [name.rsplit(".", cut)[0] for cut in range(name.count(".") + 1)]
    modules = [sys.modules.get(parent) for parent in parents]
    return all(module and not vars(module).get("__file__") for module in modules)


def _resolve(module: str, members: list[str], failed: dict[str, Any]) -> dict[str, Any]:
    """Follows members through modules and enums, and stops at anything else."""
    if module in failed:
        return dict(failed[module])
    reached = module
    try:
        value: Any = importlib.import_module(module)
        for member in members:
            # A module without a spec, such as torch.ops, is a registry that fills up at run time.
            is_module = isinstance(value, types.ModuleType) and vars(value).get("__spec__")
            if not (is_module or isinstance(value, enum.EnumMeta)):
                break
            owner, reached = reached, f"{reached}.{member}"
            if hasattr(value, member):
                value = getattr(value, member)
            elif hasattr(value, "__path__") and _is_submodule(f"{value.__name__}.{member}"):
                value = importlib.import_module(f"{value.__name__}.{member}")
            elif hasattr(value, "__path__") and _is_namespace(owner):
                break
            else:
                return {"owner": owner, "lacks": member, "file": vars(value).get("__file__") or ""}
    except BaseException as error:
        answer = {"reached": reached, **_described(error)}
        if _is_namespace((answer["missing"] or "").rpartition(".")[0]):
            answer = {}
        if reached == module:
            failed[module] = answer
        return answer
    return {}


def _is_submodule(name: str) -> bool:
    try:
        return importlib.util.find_spec(name) is not None
    except (ImportError, ValueError):
        return False


def names(request: Any) -> None:
    """Resolves all names in one process for speed, and starts a new one after a crash."""
    progress, start = _FOLDER / "progress", 0

    def work() -> None:
        failed: dict[str, Any] = {}
        with progress.open("wb", buffering=0) as file:
            for number, (module, members) in list(enumerate(request))[start:]:
                os.pwrite(file.fileno(), b"%9d" % number, 0)
                signal.alarm(_TIMEOUT_S)
                if answer := _resolve(module, members, failed):
                    _answer(number=number, **answer)

    while start < len(request) and (death := _in_child(work)):
        start = int(progress.read_bytes())
        fatal = request[start][0]
        while start < len(request) and request[start][0] == fatal:
            _answer(number=start, reached=fatal, error=death, causes="", frames=[], missing=None)
            start += 1


if __name__ == "__main__":
    sys.path[:] = [folder for folder in sys.path if folder != str(_FOLDER)]
    del sys.argv[1:]  # Some modules read the command line when they are imported.
    _MODES = {"describe": describe, "names": names}
    _MODES[_MODE](json.loads((_FOLDER / "request.json").read_text()))
    _answer(done=True)
    os._exit(0)  # A thread that an import left behind must not keep us here.
