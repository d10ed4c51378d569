"""What each process of the cluster runs, and in which root."""

import json
import string
from dataclasses import dataclass
from pathlib import Path

from verlforge.oci.built import BuiltImage
from verlforge.sandbox.sandbox import Mount, Sandbox
from verlforge.sandbox.store import Store
from verlforge.sandbox.trees import layer_trees

_NOBODY = 65534  # PostgreSQL refuses to be root.
_DATABASE = "postgresql://nobody@/postgres?host=/state"
_SERVER = f"""
initdb --auth=trust --no-sync /state/database
postgres -D /state/database -k /state -c listen_addresses= -c fsync=off &
until pg_isready --quiet --host=/state --dbname=postgres; do kill -0 $!; sleep 0.1; done
bgd migrate apply '{_DATABASE}'
bgd server start /state/server.yml &
wait -n
"""
_WORKER = """
buildbox-casd --cas-remote="$SERVER" --bind=unix:/state/casd --quota-high=10G /state/blobs &
until [ -S /state/casd ]; do kill -0 $!; sleep 0.1; done
buildbox-worker --bots-remote="$SERVER" --cas-remote=unix:/state/casd --max-wait-time=5 \\
  --bots-request-timeout=10 --platform=OSFamily=linux --platform=ISA=x86-64 \\
  --buildbox-run=/usr/bin/buildbox-run-hosttools --runner-arg=--staging-mode=copy-or-link "$NAME" &
wait -n
"""


@dataclass(frozen=True)
class Service:
    name: str
    folder: Path
    sandbox: Sandbox
    script: str

    @property
    def log(self) -> Path:
        return self.folder / "log"

    def run(self) -> None:
        """Returns when any of its processes ends, and ends the others."""
        result = self.sandbox.run(["bash", "-euc", f"exec >/state/log 2>&1\n{self.script}"])
        with self.log.open("a") as log:
            log.write(result.stderr)


def server(image: BuiltImage, store: Store, folder: Path, port: int) -> Service:
    mounts = _private_folders(folder)
    template = string.Template(Path(__file__).with_name("server.yml").read_text())
    (folder / "server.yml").write_text(template.substitute(port=port, database=_DATABASE))
    env = {**image.env(), "HOME": "/tmp"}
    sandbox = Sandbox(image.trees(store), env, mounts, "/state", _NOBODY, _NOBODY, network=True)
    return Service(folder.name, folder, sandbox, _SERVER)


def worker(image: BuiltImage, store: Store, folder: Path, port: int) -> Service:
    """A worker's root has only the debs. Actions bring their own Python, as on any cluster."""
    debs = [
        layer
        for layer in image.layers
        if json.loads(layer.descriptor.read_text())["name"].startswith(("deb", "dpkg"))
    ]
    # The kernel lets an action mount /proc only if one without covered files is mounted already.
    mounts = [*_private_folders(folder), Mount(Path("/proc"), "/run/proc", writable=True)]
    env = {"PATH": "/usr/bin", "NAME": folder.name, "SERVER": f"http://127.0.0.1:{port}"}
    trees = layer_trees(store, debs)
    sandbox = Sandbox(trees, env, mounts, "/state", _NOBODY, _NOBODY, network=True)
    return Service(folder.name, folder, sandbox, _WORKER)


def _private_folders(folder: Path) -> list[Mount]:
    folders = {folder: "/state", folder / "tmp": "/tmp", folder / "roots": "/var/tmp"}
    for source in folders:
        source.mkdir()
    (folder / "log").touch()
    return [Mount(source, target, writable=True) for source, target in folders.items()]
