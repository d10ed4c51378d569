"""Looks up names and binds calls inside an image. It may use only the standard library of 3.8.

`usage_probe.py FOLDER` reads FOLDER/request.json and appends JSON lines to FOLDER/answers. A name
that exists, or a call that binds, gets no answer.
"""

from __future__ import annotations

import contextlib
import enum
import importlib
import importlib.util
import json
import os
import re
import runpy
import signal
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

_TIMEOUT_S = 300


def _is_namespace(name: str) -> bool:
    """Whether several distributions share this package, as they share google.cloud."""
    parents = [name.rsplit(".", cut)[0] for cut in range(name.count(".") + 1)]
    modules = [sys.modules.get(parent) for parent in parents]
    return all(module and _only_holds_others(module) for module in modules)


def _only_holds_others(module: types.ModuleType) -> bool:
    """An older kind of namespace has an __init__.py, which does nothing but declare it."""
    if not (file := vars(module).get("__file__")):
        return True
    own = [n for n, v in vars(module).items() if not isinstance(v, types.ModuleType)]
    if any(not name.startswith("__") and name != "extend_path" for name in own):
        return False
    with contextlib.suppress(OSError):
        return bool(re.search(rb"extend_path|declare_namespace", Path(file).read_bytes()))
    return False


def _other_spelling(value: Any, member: str) -> str:
    """Returns a member that differs only in case or underscores, unless this one was removed."""
    try:
        getattr(value, member)
    except AttributeError as error:
        if re.search("removed|deprecated", str(error)):
            return ""
    letters = member.replace("_", "").lower()
    public = (name for name in dir(value) if not name.startswith("_") and name != member)
    return next((name for name in public if name.replace("_", "").lower() == letters), "")


def _is_submodule(name: str) -> bool:
    try:
        return importlib.util.find_spec(name) is not None
    except (ImportError, ValueError):
        return False


def _failure(reached: str, error: BaseException) -> dict[str, Any]:
    missing = error.name if isinstance(error, ModuleNotFoundError) else None
    if _is_namespace((missing or "").rpartition(".")[0]):
        return {}
    chain = [error]
    while (cause := chain[-1].__cause__ or chain[-1].__context__) and cause not in chain:
        chain.append(cause)
    return {"reached": reached, "causes": " ".join(map(str, chain)), "missing": missing}


def _resolve(
    module: str, members: list[str], failed: dict[str, Any]
) -> tuple[dict[str, Any], Any, list[str]]:
    """Follows members through modules and enums, and stops at anything else.

    It returns the answer, the value that it reached, and the members that are left.
    """
    if module in failed:
        return failed[module], None, []
    reached = module
    try:
        value: Any = importlib.import_module(module)
        for number, member in enumerate(members):
            # A module without a spec, such as torch.ops, is a registry that fills up at run time.
            is_module = isinstance(value, types.ModuleType) and vars(value).get("__spec__")
            if not (is_module or isinstance(value, enum.EnumMeta)) or member.startswith("("):
                return {}, value, members[number:]
            owner, reached = reached, f"{reached}.{member}"
            if hasattr(value, member):
                value = getattr(value, member)
            elif hasattr(value, "__path__") and _is_submodule(f"{value.__name__}.{member}"):
                value = importlib.import_module(f"{value.__name__}.{member}")
            elif hasattr(value, "__path__") and _is_namespace(owner):
                return {}, None, []
            else:
                file = vars(value).get("__file__") or ""
                like = _other_spelling(value, member)
                return {"owner": owner, "lacks": member, "file": file, "like": like}, None, []
    except BaseException as error:
        answer = _failure(reached, error)
        if reached == module:
            failed[module] = answer
        return answer, None, []
    return {}, value, []


def _dies(work: Callable[[], None]) -> bool:
    if not (child := os.fork()):
        work()
        os._exit(0)  # A thread that an import left behind must not keep us here.
    return os.waitpid(child, 0)[1] != 0


def main(folder: Path) -> None:
    """Answers everything in one process for speed, and starts a new one after a crash."""
    request = json.loads((folder / "request.json").read_text())
    binding = runpy.run_path(str(folder / "binding.py"))
    progress, start = folder / "progress", 0

    def answer(**fields: Any) -> None:
        with (folder / "answers").open("a") as answers:
            answers.write(json.dumps(fields) + "\n")

    def work() -> None:
        failed: dict[str, Any] = {}
        with progress.open("wb", buffering=0) as file:
            for number, (module, members, arguments) in list(enumerate(request))[start:]:
                os.pwrite(file.fileno(), b"%9d" % number, 0)
                signal.alarm(_TIMEOUT_S)
                found, value, rest = _resolve(module, members, failed)
                if arguments and not found:
                    # Looking at an object runs its code, which may raise anything.
                    with contextlib.suppress(Exception):
                        found = binding["refusal"](value, rest, binding["Call"](*arguments))
                if found:
                    answer(number=number, **found)

    while start < len(request) and _dies(work):
        start = int(progress.read_bytes())
        fatal = request[start][0]
        while start < len(request) and request[start][0] == fatal:
            answer(number=start, reached=fatal, causes="", missing=None)
            start += 1
    answer(done=True)


if __name__ == "__main__":
    _FOLDER = sys.argv.pop()  # Some modules read the command line when they are imported.
    sys.path[:] = [folder for folder in sys.path if folder != _FOLDER]
    main(Path(_FOLDER))
