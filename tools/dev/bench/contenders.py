"""verlforge and the Dockerfiles. Each has its own caches, daemon and registry."""

import contextlib
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from uv import find_uv_bin

from dev.bench import dockerfiles
from dev.bench.buildkit import Docker, new_docker
from dev.bench.checkout import IMAGE, Checkout, scratch_checkout, system_keys
from dev.bench.contents import TEAM, Contents
from dev.bench.report import FAST, OURS, PIP
from dev.bench.services import LARGE_BYTES, Registry, hollow_out, linked_copy, new_registry
from dev.bench.track import BASE_TAG, Track
from verlforge.config.definition import build_set
from verlforge.core.lockfile import IMAGE_SET, LockedFile

_PEERS_TAG = "with-uv"
_WRITERS = {PIP: dockerfiles.with_pip, FAST: dockerfiles.with_uv}
_COMPRESSION = {PIP: "", FAST: ",compression=gzip,compression-level=1"}


@dataclass(frozen=True)
class Ours:
    track: Track
    registry: Registry
    checkout: Checkout
    disk_cache: Path

    def prepare(self, contents: Contents) -> None:
        """Does what a person and the lock command would do, which is not timed."""
        self.track.index.add(contents.wheels)
        keys, sets = dict(contents.keys), {IMAGE_SET: [*self.track.base, *contents.wheels]}
        if contents.project:
            contents.write_project(self.checkout.folder)
            keys["native"], sets[build_set(TEAM)] = [f"//{TEAM}"], self._project_root()
        self.checkout.set_image(keys, sets)

    def push(self) -> None:
        self.checkout.bazel("run", f"{IMAGE}.push", self.registry.repository)

    def build(self) -> None:
        self.checkout.bazel("build", IMAGE)

    def start(self) -> None:
        self.checkout.bazel("run", f"{IMAGE}.run", "--", "true")

    def free_disk(self) -> None:
        """The output base still has all that later builds need."""
        hollow_out(self.registry.folder)
        for blob in self.disk_cache.glob("cas/*/*"):
            if (status := blob.stat()).st_nlink == 1 and status.st_size > LARGE_BYTES:
                blob.unlink()

    def _project_root(self) -> list[LockedFile]:
        """Borrows the smallest root of the stack's lock that can build a pure-Python project."""
        lock = self.track.definition.current_lock()
        roots = [lock.files(name, "deb", "conda") for name in lock.sets]
        able = [root for root in roots if {"g++", "setuptools"} <= {file.name for file in root}]
        return min(able, key=lambda root: sum(f.size for f in root), default=self.track.base)


@dataclass(frozen=True)
class Peer:
    track: Track
    registry: Registry
    name: str
    docker: Docker
    context: Path

    def prepare(self, contents: Contents) -> None:
        self.track.index.add(contents.wheels)
        contents.write_project(self.context)
        for name, paths in contents.pruned.items():
            (self.context / "pruned" / name).write_text("\0".join(paths))
        base = f"{self.registry.repository}:{_PEERS_TAG}"
        text = _WRITERS[self.name](contents, base, self.track.index.url)
        (self.context / "Dockerfile").write_text(text)

    def push(self) -> None:
        self.build(",push=true")

    def build(self, more: str = "") -> None:
        # Docker would unpack every image that it stores.
        image = f"type=image,name={self.registry.repository},store=false"
        self.docker.build(self.context, image + _COMPRESSION[self.name] + more)

    @contextlib.contextmanager
    def pulled(self) -> Iterator[Callable[[], object]]:
        """Gives a function that starts `true`. For the disk's sake, the peer can build no more."""
        self.docker.run("builder", "prune", "--all", "--force")
        with new_docker(self.track.bench, self.track.bench.store.scratch() / "docker") as docker:
            docker.run("pull", image := self.registry.repository)
            hollow_out(self.registry.folder)
            hollow_out(docker.daemon.data / "containerd/daemon/io.containerd.content.v1.content")
            yield lambda: docker.run("run", "--rm", "--network=host", image, "true")


Contender = Ours | Peer


@contextlib.contextmanager
def ready(name: str, track: Track) -> Iterator[Contender]:
    """Starts a contender that has seen nothing but the base, and has pushed it."""
    folder = track.bench.store.scratch()
    with new_registry(folder / "registry", track.registry) as registry:
        if name == OURS:
            linked_copy(track.disk_cache, cache := folder / "ours/cache")
            env = {"VERLFORGE_PYPI_INDEX": track.index.url}
            with scratch_checkout(folder / "ours", env, f"--disk_cache={cache}") as checkout:
                ours = Ours(track, registry, checkout, cache)
                ours.prepare(Contents({}, system_keys(track.definition)))
                ours.push()
                yield ours
        else:
            with new_docker(track.bench, folder / "docker") as docker:
                (context := folder / "docker/context").joinpath("pruned").mkdir(parents=True)
                shutil.copy(find_uv_bin(), context / "uv")
                # The peers' base also has uv, which would otherwise be sent with each build.
                steps = f"FROM {registry.repository}:{BASE_TAG}\nCOPY uv /usr/local/bin/\n"
                (context / "Dockerfile").write_text(steps)
                base = f"{registry.repository}:{_PEERS_TAG}"
                docker.build(context, f"type=image,name={base},push=true")
                (context / "Dockerfile").write_text(f"FROM {base}\nRUN uv --version\n")
                peer = Peer(track, registry, name, docker, context)
                peer.push()
                yield peer
