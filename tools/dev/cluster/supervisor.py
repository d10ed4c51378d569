"""Runs a cluster in the background, and finds it again by its port."""

import contextlib
import fcntl
import os
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from dev.cluster import services
from verlforge.core.errors import UserError
from verlforge.core.files import remove_tree
from verlforge.core.host.settings import HostSettings
from verlforge.oci.built import BuiltImage
from verlforge.sandbox.store import Store

_START_TIMEOUT_S = 300
_SHOWN_LINES = 20


class Cluster:
    """The supervisor locks the file with its process id, so a dead one's id is never used."""

    def __init__(self, settings: HostSettings, port: int) -> None:
        self._settings, self._port = settings, port
        self.folder = Path(settings.cache_dir, "clusters", str(port))
        self.url = f"grpc://127.0.0.1:{port}"
        self._pid_file = self.folder.with_suffix(".pid")
        self.folder.parent.mkdir(parents=True, exist_ok=True)

    def start(self, image: BuiltImage, workers: int) -> bool:
        """Returns whether the cluster started. If it did not, it has printed why."""
        ready, tell_ready = os.pipe()
        if os.fork() == 0:
            os.setsid()
            try:
                self._supervise(image, workers, tell_ready)
            except (UserError, OSError) as error:
                print(f"error: {error}", file=sys.stderr, flush=True)
            except Exception:
                traceback.print_exc()
            finally:
                os._exit(0)  # The caller's own clean-up is not this process's to run.
        os.close(tell_ready)
        return bool(os.read(ready, 1))

    def stop(self) -> bool:
        """Stops the cluster, deletes what it stored, and returns whether it was running."""
        with self._pid_file.open("a+") as file:
            if running := not _try_lock(file):
                os.kill(int(self._pid_file.read_text()), signal.SIGTERM)
                fcntl.flock(file, fcntl.LOCK_EX)
            remove_tree(self.folder)
        return running

    def _supervise(self, image: BuiltImage, workers: int, tell_ready: int) -> None:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        with self._claimed(), Store(self._settings) as store:
            server = services.server(image, store, self.folder / "server", self._port)
            serving = _started(server, lambda: _answers(self._port))
            for number in range(1, workers + 1):
                worker = services.worker(image, store, self.folder / f"worker-{number}", self._port)
                _started(worker, (worker.folder / "casd").exists)
            _let_go_of_terminal()
            os.write(tell_ready, b"!")
            serving.join()

    @contextlib.contextmanager
    def _claimed(self) -> Iterator[None]:
        with self._pid_file.open("a+") as file:
            if not _try_lock(file) or _answers(self._port):
                raise UserError(
                    f"port {self._port} is in use.",
                    f"stop that cluster with `stop --port {self._port}`, or choose another --port.",
                )
            self._pid_file.write_text(str(os.getpid()))
            remove_tree(self.folder)
            self.folder.mkdir(mode=0o700)
            try:
                yield
            finally:
                _end_children()


def _started(service: services.Service, is_ready: Callable[[], bool]) -> threading.Thread:
    thread = threading.Thread(target=service.run, daemon=True)
    thread.start()
    deadline = time.monotonic() + _START_TIMEOUT_S
    while not is_ready():
        thread.join(0.1)
        if not thread.is_alive() or time.monotonic() > deadline:
            tail = service.log.read_text(errors="replace").splitlines()[-_SHOWN_LINES:]
            raise UserError(
                "\n    ".join([f"the cluster's {service.name} did not start:", *tail]),
                "run `tools/bazel run //tools:doctor`.",
            )
    return thread


def _end_children() -> None:
    """Kills the children. Each is a sandbox, whose processes all end with it."""
    for status in Path("/proc").glob("[0-9]*/status"):
        with contextlib.suppress(OSError):
            if b"\nPPid:\t%d\n" % os.getpid() in status.read_bytes():
                os.kill(int(status.parent.name), signal.SIGKILL)
    for thread in threading.enumerate():
        if thread.daemon:
            thread.join()


def _let_go_of_terminal() -> None:
    """Closes the standard streams, since a caller that reads them would wait for their end."""
    nothing = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(nothing, stream)


def _try_lock(file: IO[str]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _answers(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0
