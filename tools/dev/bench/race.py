"""Has each contender add the same wheels to the same base, and push the image."""

import functools
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from uv import find_uv_bin

from dev.bench import dockerfiles
from dev.bench.checkout import IMAGE, Checkout, scratch_checkout
from dev.bench.measure import Figures, watching_memory
from dev.bench.report import FAST, OURS, PIP
from dev.bench.services import Docker, empty_docker, empty_registry, package_index
from verlforge.config.definition import Definition
from verlforge.core.errors import report
from verlforge.core.lockfile import IMAGE_SET, LockedFile

Wheels = Mapping[LockedFile, Path]
_WRITERS = {PIP: dockerfiles.with_pip, FAST: dockerfiles.with_uv}


@dataclass(frozen=True)
class Race:
    """The base is the stack's debs and conda packages. It is built and pushed before the start."""

    definition: Definition
    folder: Path
    peers: Sequence[str]
    keys: Mapping[str, Any]
    """What the stack needs in order to hold the wheels."""
    bumped: str = ""
    watch_memory: bool = False

    def run(self, laps: Sequence[Wheels]) -> list[dict[str, Figures]]:
        """Gives each lap's figures by contender. Each keeps its caches from lap to lap."""
        for wheel, path in {w: path for lap in laps for w, path in lap.items()}.items():
            (project := self.folder / "index" / wheel.name).mkdir(parents=True, exist_ok=True)
            (project / wheel.filename).symlink_to(path)
        with package_index(self.folder / "index") as index:
            env, cache = {"VERLFORGE_PYPI_INDEX": index}, f"--disk_cache={self.folder}/ours/cache"
            with scratch_checkout(self.folder / "ours", env, cache) as checkout:
                # The peers first: each takes its files with it, which halves the disk needed.
                results = {p: list(self._peer(p, checkout, laps, index)) for p in self.peers}
                results[OURS] = list(self._ours(checkout, laps))
        return [dict(zip(results, lap, strict=True)) for lap in zip(*results.values(), strict=True)]

    def _set_wheels(self, checkout: Checkout, wheels: Wheels) -> None:
        base = self.definition.current_lock().files(IMAGE_SET, "deb", "conda")
        keys = system_keys(self.definition) | (dict(self.keys) if wheels else {})
        checkout.set_image(keys, [*base, *wheels])

    def _ours(self, checkout: Checkout, laps: Sequence[Wheels]) -> Iterator[Figures]:
        report(f"Timing {OURS}")
        with empty_registry(self.folder / "registry") as registry:
            push = functools.partial(checkout.bazel, "run", f"{IMAGE}.push", registry.reference)
            self._set_wheels(checkout, {})
            push()
            for wheels in laps:
                self._set_wheels(checkout, wheels)
                if self.watch_memory:
                    with watching_memory(checkout.output_base) as memory:
                        figures = registry.measured(push)
                    yield figures | memory
                else:
                    yield registry.measured(push)

    def _peer(
        self, peer: str, checkout: Checkout, laps: Sequence[Wheels], index: str
    ) -> Iterator[Figures]:
        report(f"Timing {peer}")
        (context := self.folder / "context").mkdir(exist_ok=True)
        shutil.copy(find_uv_bin(), context / "uv")
        with (
            empty_docker(self.folder / "docker") as docker,
            empty_registry(self.folder / "registry") as registry,
        ):
            self._set_wheels(checkout, {})
            checkout.bazel("run", f"{IMAGE}.load", DOCKER_HOST=docker.host)
            push = functools.partial(_build_and_push, docker, context, registry.reference)
            push(f"FROM {dockerfiles.BASE}")
            for wheels in laps:
                dockerfile = _WRITERS[peer](list(wheels), index, self.bumped)
                yield registry.measured(functools.partial(push, dockerfile))


def system_keys(definition: Definition) -> dict[str, Any]:
    keys = {"vendor", "architectures", "apt"}
    return definition.stack.model_dump(include=keys, exclude_defaults=True)


def _build_and_push(docker: Docker, context: Path, reference: str, dockerfile: str) -> None:
    docker.build(context, dockerfile, reference)
    docker.run("push", reference)
