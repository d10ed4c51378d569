"""The peers' Docker and BuildKit, which run from the set `docker` of the tools' lock."""

import contextlib
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from dev.bench.services import Daemon, empty_docker
from verlforge.archive.deb import deb_entries
from verlforge.archive.tree import TreeWriter
from verlforge.core import process
from verlforge.core.lockfile import read_lock
from verlforge.download.toolchain.wheels import TOOLCHAIN
from verlforge.lock.context import LockContext

# The daemon's programs need a newer C library, so it sees the locked /usr in place of this one.
# A new /run keeps it from finding this machine's containerd.
_ENTER = """
mount -t tmpfs tmpfs /run
mount --bind "$0/usr" /usr
PATH=/usr/sbin:/usr/bin exec "$@"
"""
_SETTINGS = {
    # With containerd's store, BuildKit compresses and pushes the layers itself.
    "features": {"containerd-snapshotter": True},
    # It would otherwise drop its cache when the disk fills up.
    "builder": {"gc": {"enabled": False}},
    "ip6tables": False,
    "max-concurrent-downloads": 8,
}


@dataclass(frozen=True)
class Docker:
    daemon: Daemon
    root: Path
    client_folder: Path

    def run(self, *arguments: str | Path) -> str:
        env = {"DOCKER_HOST": self.daemon.host, "DOCKER_CONFIG": str(self.client_folder)}
        env |= {"PATH": os.environ["PATH"], "BUILDX_GIT_INFO": "false"}
        result = process.run([self.root / "usr/bin/docker", *arguments], env=env)
        fix = "fix its error above, or add --no-peers."
        return result.check(f"`docker {arguments[0]}` failed", fix)

    def build(self, context: Path, output: str, *options: str) -> None:
        common = ["--network=host", "--progress=plain", "--provenance=false"]
        self.run("build", *common, f"--output={output}", *options, context)


def versions() -> str:
    """Debian builds BuildKit into Docker, and gives it no version of its own."""
    lock = read_lock(TOOLCHAIN / "lock.json")
    of = {file.name: file.version for file in [*lock.files("docker"), *lock.files("ccache")]}
    return (
        f"the BuildKit of Docker {of['docker.io']}, with buildx {of['docker-buildx']}, containerd "
        f"{of['containerd']}, uv {metadata.version('uv')} and ccache {of['ccache']}"
    )


@contextlib.contextmanager
def new_docker(bench: LockContext, folder: Path) -> Iterator[Docker]:
    debs = read_lock(TOOLCHAIN / "lock.json").files("docker")

    def fill(tree: Path) -> None:
        writer = TreeWriter(tree)
        for deb in bench.downloaded(debs):
            writer.write(deb_entries(deb))

    root = bench.store.tree(["docker", *(deb.sha256 for deb in debs)], fill)
    with empty_docker(folder, ["sh", "-ec", _ENTER, root], _SETTINGS) as daemon:
        (client := folder / "client").mkdir()
        plugins = [str(file.parent) for file in root.glob("usr/lib*/docker/*/docker-buildx")]
        (client / "config.json").write_text(json.dumps({"cliPluginsExtraDirs": plugins}))
        yield Docker(daemon, root, client)
