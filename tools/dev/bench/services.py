"""The servers that all contenders use, each on loopback and gone afterwards."""

import contextlib
import functools
import json
import os
import shutil
import socket
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from dev.bench.measure import Figures, measured
from verlforge.core import process
from verlforge.core.errors import UserError
from verlforge.core.files import remove_tree
from verlforge.core.lockfile import LockedFile

LARGE_BYTES = 1_000_000
_INSTALL = "install Debian's docker.io and docker-registry, and run as root."


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


class _QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_: object, **__: object) -> None:
        pass


@dataclass(frozen=True)
class Index:
    url: str
    folder: Path

    def add(self, files: Mapping[LockedFile, Path]) -> None:
        for file, path in files.items():
            (project := self.folder / file.name).mkdir(parents=True, exist_ok=True)
            if not (project / file.filename).exists():
                (project / file.filename).symlink_to(path)


@contextlib.contextmanager
def package_index(folder: Path) -> Iterator[Index]:
    handler = functools.partial(_QuietHandler, directory=str(folder))
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.socket.listen(256)  # uv opens dozens of connections at once.
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield Index(f"http://127.0.0.1:{server.server_port}", folder)
        finally:
            server.shutdown()


@dataclass(frozen=True)
class Registry:
    repository: str
    folder: Path

    def measured(self, work: Callable[[], object]) -> Figures:
        """Measures the work, and also counts the layers that it sent to this registry."""
        before = self._layers()
        figures = measured(work)
        sizes = [blob.stat().st_size for blob in self._layers() - before]
        return figures | {"layers_sent": len(sizes), "mb_sent": round(sum(sizes) / 1e6, 1)}

    def _layers(self) -> set[Path]:
        return set(filter(_is_gzip, self.folder.glob("docker/registry/v2/blobs/sha256/*/*/data")))


def hollow_out(folder: Path) -> None:
    """Frees the disk of large blobs that nobody will read. They keep their names and sizes."""
    for file in folder.rglob("*"):
        status = file.stat()
        if file.is_file() and status.st_nlink == 1 and status.st_size > LARGE_BYTES:
            os.truncate(file, 2)
            os.truncate(file, status.st_size)


def linked_copy(source: Path, target: Path) -> None:
    shutil.copytree(source, target, copy_function=os.link, dirs_exist_ok=True)


def _is_gzip(file: Path) -> bool:
    with file.open("rb") as stream:
        return stream.read(2) == b"\x1f\x8b"


@contextlib.contextmanager
def new_registry(folder: Path, seed: Path | None = None) -> Iterator[Registry]:
    """Starts a registry that is empty, or that holds what `saved` put into the folder `seed`."""
    host = f"127.0.0.1:{(port := free_port())}"
    storage = {"filesystem": {"rootdirectory": str(folder)}}
    folder.mkdir()
    if seed:
        linked_copy(seed, folder / "docker")
    config = folder / "config.yml"
    config.write_text(json.dumps({"version": "0.1", "storage": storage, "http": {"addr": host}}))
    with serving(["docker-registry", "serve", config], folder, ("127.0.0.1", port)):
        yield Registry(f"{host}/bench", folder)


def saved(registry: Registry, seed: Path) -> Path:
    linked_copy(registry.folder / "docker", seed)
    return seed


@dataclass(frozen=True)
class Daemon:
    host: str
    data: Path


@contextlib.contextmanager
def empty_docker(
    folder: Path, wrapper: Sequence[str | Path] = (), settings: Mapping[str, Any] | None = None
) -> Iterator[Daemon]:
    """Starts a new Docker daemon, which shares nothing with this machine's.

    It is the installed one, unless `wrapper` is a command that starts another.
    """
    folder.mkdir()
    with tempfile.TemporaryDirectory(dir="/tmp") as short:  # A socket's path has a limit.
        config = folder / "daemon.json"
        config.write_text(json.dumps(settings or {"deprecated-key-path": f"{short}/key"}))
        command = [
            *["unshare", "--mount", *wrapper, "dockerd"],  # It leaves mounts behind.
            *[f"--data-root={folder}/data", f"--exec-root={short}", f"--pidfile={short}/pid"],
            *[f"--config-file={config}", f"--host=unix://{short}/socket"],
            *["--bridge=none", "--iptables=false", "--ip-forward=false"],
        ]
        with serving(command, folder, f"{short}/socket"):
            yield Daemon(f"unix://{short}/socket", folder / "data")


def check_programs(with_docker: bool) -> None:
    if not shutil.which("docker-registry"):
        raise UserError("the benchmark needs docker-registry.", "install Debian's docker-registry.")
    if with_docker and os.geteuid() != 0:
        raise UserError("only root can start Docker.", "run as root, or add --no-peers.")


@contextlib.contextmanager
def serving(
    command: Sequence[str | Path], folder: Path, address: str | tuple[str, int]
) -> Iterator[None]:
    """Runs a server until the block ends, and then removes `folder`, which holds its log."""
    family = socket.AF_UNIX if isinstance(address, str) else socket.AF_INET
    with process.background(command, folder / "log") as is_running:
        while True:
            with socket.socket(family) as client:
                if client.connect_ex(address) == 0:
                    break
            if not is_running():
                tail = (folder / "log").read_text(errors="replace")[-2000:]
                raise UserError(f"a server of the benchmark did not start:\n{tail}", _INSTALL)
            time.sleep(0.1)
        yield
    remove_tree(folder)
