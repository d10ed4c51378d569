"""What all contenders start from: a stack's debs and conda packages, built and pushed once."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from dev.bench.checkout import IMAGE, scratch_checkout, system_keys
from dev.bench.services import Index, new_registry, package_index, saved
from verlforge.config.definition import Definition
from verlforge.core.errors import report
from verlforge.core.lockfile import IMAGE_SET, LockedFile
from verlforge.lock.context import LockContext

BASE_TAG = "base"


@dataclass(frozen=True)
class Track:
    definition: Definition
    bench: LockContext
    index: Index
    base: list[LockedFile]
    disk_cache: Path
    """This and `registry` hold only the base. Each contender gets a copy."""
    registry: Path


@contextlib.contextmanager
def new_track(definition: Definition, bench: LockContext) -> Iterator[Track]:
    report(f"Building the base of {definition.name}")
    folder, base = bench.store.scratch(), definition.current_lock().files(IMAGE_SET, "deb", "conda")
    with (
        scratch_checkout(folder / "base", {}, f"--disk_cache={folder}/cache") as checkout,
        new_registry(folder / "registry") as registry,
    ):
        checkout.set_image(system_keys(definition), {IMAGE_SET: base})
        checkout.bazel("run", f"{IMAGE}.push", f"{registry.repository}:{BASE_TAG}")
        seed = saved(registry, folder / "seed")
    with package_index(folder / "index") as index:
        yield Track(definition, bench, index, base, folder / "cache", seed)
