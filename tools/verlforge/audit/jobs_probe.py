"""Runs pieces of code in an image, each in a forked process. It may use only the library of 3.8.

`jobs_probe.py FOLDER` reads FOLDER/request.json and writes one JSON line per job to FOLDER/answers.
"""

from __future__ import annotations

import contextlib
import importlib
import json
import os
import re
import select
import signal
import socket
import sys
import time
import traceback
import types
from pathlib import Path
from typing import Any

_FOLDER = Path(sys.argv[1])
_LOADER_LOG = _FOLDER / f"loader.{os.getpid()}"
_LONGEST_TEXT = 4000


def _handled(error: BaseException) -> list[str]:
    """Returns the files that define the classes of what the failing function had in its hands."""
    frame = list(traceback.walk_tb(error.__traceback__))[-1][0]
    values = [] if frame.f_locals is frame.f_globals else list(frame.f_locals.values())
    classes = (value if issubclass(type(value), type) else type(value) for value in values)
    modules = (sys.modules.get(str(vars(each).get("__module__"))) for each in classes)
    plain = (module for module in modules if type(module) is types.ModuleType)
    return [str(vars(module).get("__file__")) for module in plain]


def _described(error: BaseException) -> dict[str, Any]:
    """Returns the error's text, where it was raised, and what its causes say."""
    chain: list[BaseException] = [error]
    while (cause := chain[-1].__cause__ or chain[-1].__context__) and cause not in chain:
        chain.append(cause)
    frames = [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
    absent = (each.name for each in chain if isinstance(each, ModuleNotFoundError))
    return {
        "error": f"{type(error).__name__}: {error}"[:_LONGEST_TEXT],
        "kinds": [kind.__name__ for kind in type(error).__mro__],
        "causes": " ".join(map(str, chain)),
        "frames": [name for name in frames if name.startswith("/") and name != __file__],
        "handled": _handled(error),
        "missing": next(filter(None, absent), ""),
    }


def _loader_said(offset: int) -> dict[str, list[Any]]:
    """Reads what LD_DEBUG logged for this process. Its siblings write to the same file."""
    text, own = "", rf"(?m)^ *{os.getpid()}:\s+"
    with contextlib.suppress(FileNotFoundError), _LOADER_LOG.open(errors="replace") as log:
        log.seek(offset)
        text = log.read()
    bound = re.findall(own + r"binding file (\S+) \[0\] to (\S+) \[0\]: \w+ symbol `(\w+)", text)
    return {
        "made_global": re.findall(own + r"add (\S+) \[0\] to global scope", text),
        "bindings": bound,
    }


def _libraries() -> list[str]:
    with open("/proc/self/maps", errors="replace") as maps:
        return sorted(set(re.findall(r"(?m) r-xp .*? (/.*\.so[\w.]*)$", maps.read())))


def _work(job: dict[str, Any], folder: Path, port: int, made_global: list[str]) -> None:
    os.setsid()
    os.chdir(folder)
    output = os.open("output", os.O_WRONLY | os.O_CREAT)
    os.dup2(output, 1)
    os.dup2(output, 2)
    proxy = f"http://127.0.0.1:{port}"
    proxies = {"http": proxy, "https": proxy, "no": "localhost,127.0.0.1,::1"}
    for name, value in proxies.items() if job["proxy"] else ():
        os.environ[f"{name}_proxy"] = os.environ[f"{name.upper()}_PROXY"] = value
    pid, offset = os.getpid(), _LOADER_LOG.stat().st_size if _LOADER_LOG.exists() else 0
    # pickle looks for the job's functions in __main__.
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    answer: dict[str, Any] = {}
    try:
        exec(compile(job["code"], "<job>", "exec", dont_inherit=True), vars(main))
    except BaseException as error:
        answer = _described(error)
        answer["exited_well"] = isinstance(error, SystemExit) and not error.code
    if os.getpid() == pid:  # A daemon's fork gets here too.
        said = _loader_said(offset)
        answer["made_global"] = made_global + said["made_global"]
        answer["bindings"] = [b for b in said["bindings"] if os.path.basename(b[1]) in job["watch"]]
        answer.update(libraries=_libraries(), stage=str(vars(main).get("audit_stage", "")))
        (folder / "answer").write_text(json.dumps(answer))


class _Child:
    """A running job. Its HTTP proxy refuses every request, and so learns what it would download."""

    def __init__(self, number: int, job: dict[str, Any], made_global: list[str]) -> None:
        self._number, self._folder = number, _FOLDER / str(number)
        self._folder.mkdir()
        self._deadline = time.monotonic() + job["seconds"]
        self._downloads: list[str] = []
        self.proxy = socket.create_server(("127.0.0.1", 0))
        self._pid = os.fork()
        if not self._pid:
            try:
                _work(job, self._folder, self.proxy.getsockname()[1], made_global)
                os._exit(0)
            finally:
                os._exit(1)

    def refuse(self) -> None:
        with contextlib.suppress(OSError), self.proxy.accept()[0] as client:
            client.settimeout(1)
            if host := re.match(rb"\w+ (?:\w+://)?(?:[^/ ]*@)?([\w.-]+)", client.recv(65536)):
                self._downloads.append(host[1].decode())
            client.sendall(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")

    def answer(self) -> dict[str, Any] | None:
        """Returns None while it runs."""
        ended, status = os.waitpid(self._pid, os.WNOHANG)
        if not ended and time.monotonic() < self._deadline:
            return None
        with contextlib.suppress(OSError):
            os.killpg(self._pid, signal.SIGKILL)
        self.proxy.close()
        answer: dict[str, Any] = {}
        with contextlib.suppress(OSError, ValueError):
            answer = json.loads((self._folder / "answer").read_text())
        if not answer and (status or not ended):
            answer = self._death(status) if ended else {"error": "it hangs", "timed_out": True}
        return {**answer, "number": self._number, "downloads": self._downloads}

    def _death(self, status: int) -> dict[str, Any]:
        if os.WIFSIGNALED(status):
            names = {each.value: each.name for each in signal.Signals}
            error = f"Python dies of {names.get(os.WTERMSIG(status), 'a signal')}"
        else:
            error = f"Python exits with status {os.WEXITSTATUS(status)}"
        said = ""
        with contextlib.suppress(OSError):
            said = (self._folder / "output").read_text(errors="replace")[-_LONGEST_TEXT:]
        return {"error": error, "causes": said}


def _main(request: dict[str, Any]) -> None:
    for name in request["first"]:
        with contextlib.suppress(Exception):
            importlib.import_module(name)
    made_global = _loader_said(0)["made_global"]
    waiting = list(enumerate(request["jobs"]))
    running: list[_Child] = []
    with (_FOLDER / "answers").open("w", buffering=1) as answers:
        while waiting or running:
            while waiting and len(running) < request["at_once"]:
                running.append(_Child(*waiting.pop(0), made_global))
            asked = select.select([child.proxy for child in running], [], [], 0.01)[0]
            for child in list(running):
                if child.proxy in asked:
                    child.refuse()
                if answer := child.answer():
                    running.remove(child)
                    answers.write(json.dumps(answer) + "\n")


if __name__ == "__main__":
    sys.path[:] = [folder for folder in sys.path if folder != str(_FOLDER)]
    del sys.argv[1:]  # Some modules read the command line when they are imported.
    for _name in ("LD_DEBUG", "LD_DEBUG_OUTPUT"):
        os.environ.pop(_name, None)
    _main(json.loads((_FOLDER / "request.json").read_text()))
    os._exit(0)  # A thread that an import left behind must not keep us here.
