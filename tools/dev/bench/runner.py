"""A new CI runner, first with an empty remote cache and then with a warm one."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from dev.bench.checkout import scratch_checkout
from dev.bench.measure import Figures, Rounds, measured
from dev.bench.report import OURS, Row, at_least, ratio
from dev.bench.services import free_port
from dev.cluster.supervisor import Cluster
from verlforge.core.errors import UserError
from verlforge.lock.context import LockContext
from verlforge.oci.built import BuiltImage

_WORK = "New runner, warm remote cache"
_COLD, _TARGET = "verlforge with an empty cache", 10
_PACKAGES_AND_LAYERS = (".deb", ".conda", ".whl", ".gz", ".tar", ".safetensors")


def runner_rows(targets: Sequence[str], image: BuiltImage, bench: LockContext) -> Iterator[Row]:
    """Times both runners against a cache that is started from `image`."""
    with remote_cache(image, bench) as cache:

        def run(_round: int) -> Figures:
            return _new_runner(targets, cache, bench.store.scratch())

        figures = Rounds(_WORK, {_COLD: run}).until(1) | Rounds(_WORK, {OURS: run}).until()
    idle = not (figures[OURS]["actions_executed"] or figures[OURS]["packages_and_layers"])
    yield Row(
        _WORK,
        f"`bazel test --config=ci {' '.join(targets)}` against BuildGrid on loopback, in a new "
        "folder with no tool installed. A Dockerfile has no counterpart of cached tests.",
        figures,
        ratio(figures, _COLD),
        f"{_TARGET}x faster than cold; nothing executed; no package or layer downloaded",
        idle and at_least(ratio(figures, _COLD), _TARGET),
        None,
        result=f"{ratio(figures, _COLD):g}x faster than cold",
    )


@contextlib.contextmanager
def remote_cache(image: BuiltImage, bench: LockContext) -> Iterator[str]:
    """Starts an empty BuildGrid on loopback from `image`, and gives its URL."""
    cluster = Cluster(bench.settings, free_port())
    if not cluster.start(image, workers=0):
        raise UserError("the cache did not start.", "follow the fix in the cluster's error above.")
    try:
        yield cluster.url
    finally:
        cluster.stop()


def _new_runner(targets: Sequence[str], cache: str, folder: Path) -> Figures:
    env = {"VERLFORGE_CACHE": f"{folder}/cache", "PIP_NO_CACHE_DIR": "1"}
    with scratch_checkout(folder, env, "--config=ci", f"--remote_cache={cache}") as checkout:
        output: list[str] = []
        figures = measured(lambda: output.append(checkout.bazel("test", *targets)))
        outputs = (checkout.output_base / "execroot").glob("*/bazel-out/*/bin/**/*")
        heavy = [f for f in outputs if f.suffix in _PACKAGES_AND_LAYERS and f.is_file()]
    return figures | {"actions_executed": executed(output[0]), "packages_and_layers": len(heavy)}


def executed(output: str) -> int:
    """Counts the executed actions in `9 processes: 5 remote cache hit, 3 internal, 1 local.`"""
    summary = re.findall(r"\d+ process(?:es)?: (.*)\.", output)[-1]
    counts = (part.partition(" ")[::2] for part in summary.split(", "))
    return sum(int(n) for n, kind in counts if kind != "internal" and "cache hit" not in kind)
