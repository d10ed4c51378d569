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
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from dev.bench.measure import Figures, measured
from verlforge.core import process
from verlforge.core.errors import UserError
from verlforge.core.files import remove_tree

_INSTALL = "install Debian's docker.io and docker-registry, and run as root."


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


class _QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_: object, **__: object) -> None:
        pass


@contextlib.contextmanager
def package_index(folder: Path) -> Iterator[str]:
    """Serves a folder that has one folder of wheels per project."""
    handler = functools.partial(_QuietHandler, directory=str(folder))
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.socket.listen(256)  # uv opens dozens of connections at once.
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@dataclass(frozen=True)
class Registry:
    reference: str
    folder: Path

    def measured(self, work: Callable[[], object]) -> Figures:
        """Measures the work, and also counts the layers that it sent to this registry."""
        before = self._layers()
        figures = measured(work)
        sizes = [blob.stat().st_size for blob in self._layers() - before]
        return figures | {"layers_sent": len(sizes), "mb_sent": round(sum(sizes) / 1e6, 1)}

    def _layers(self) -> set[Path]:
        return set(filter(_is_gzip, self.folder.glob("**/blobs/sha256/*/*/data")))


def _is_gzip(file: Path) -> bool:
    with file.open("rb") as stream:
        return stream.read(2) == b"\x1f\x8b"


@contextlib.contextmanager
def empty_registry(folder: Path) -> Iterator[Registry]:
    host = f"127.0.0.1:{(port := free_port())}"
    storage = {"filesystem": {"rootdirectory": str(folder)}}
    folder.mkdir()
    config = folder / "config.yml"
    config.write_text(json.dumps({"version": "0.1", "storage": storage, "http": {"addr": host}}))
    with serving(["docker-registry", "serve", config], folder, ("127.0.0.1", port)):
        yield Registry(f"{host}/bench:latest", folder)


@dataclass(frozen=True)
class Docker:
    host: str

    def run(self, *arguments: str | Path) -> str:
        env = {**os.environ, "DOCKER_HOST": self.host, "DOCKER_BUILDKIT": "1"}
        # The client that came with the daemon: a newer one has no BuildKit without a plug-in.
        beside = Path(str(shutil.which("dockerd"))).parents[1] / "bin"
        client = shutil.which("docker", path=f"{beside}:{os.environ['PATH']}") or "docker"
        result = process.run([client, *arguments], env=env)
        return result.check(
            f"`docker {arguments[0]}` failed", "fix its error above, or add --no-peers."
        )

    def build(self, context: Path, dockerfile: str, tag: str) -> None:
        (context / "Dockerfile").write_text(dockerfile)
        self.run("build", "--network=host", "--progress=plain", f"--tag={tag}", context)


@contextlib.contextmanager
def empty_docker(folder: Path) -> Iterator[Docker]:
    """Starts a new Docker daemon, which shares nothing with this machine's."""
    folder.mkdir()
    with tempfile.TemporaryDirectory(dir="/tmp") as short:  # A socket's path has a limit.
        config = folder / "daemon.json"
        config.write_text(json.dumps({"deprecated-key-path": f"{short}/key"}))
        command = [
            *["unshare", "--mount", "dockerd"],  # It leaves mounts behind.
            *[f"--data-root={folder}/data", f"--exec-root={short}", f"--pidfile={short}/pid"],
            *[f"--config-file={config}", f"--host=unix://{short}/socket"],
            *["--bridge=none", "--iptables=false", "--ip-forward=false"],
        ]
        with serving(command, folder, f"{short}/socket"):
            yield Docker(f"unix://{short}/socket")


def check_programs(with_docker: bool) -> None:
    wanted = ["docker-registry", *["docker", "dockerd"] * with_docker]
    if missing := [name for name in wanted if not shutil.which(name)]:
        raise UserError(f"the benchmark needs {', '.join(missing)}.", _INSTALL)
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
