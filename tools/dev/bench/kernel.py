"""Patching one file of a sharded package, on a new runner whose cache has survived."""

import contextlib
import dataclasses
import functools
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import yaml

from dev.bench.ccache_peer import CcachePeer
from dev.bench.checkout import IMAGE, Checkout, scratch_checkout, system_keys
from dev.bench.edits import Edit, write_source
from dev.bench.execution_log import Action, executed_actions
from dev.bench.measure import (
    FLOOR,
    Figures,
    Rounds,
    Run,
    announce,
    cores,
    cpu_timeline,
    measured,
    memory_gb,
    summary,
)
from dev.bench.report import FAST, OURS, PIP, Row, ratio
from dev.bench.runner import remote_cache
from dev.bench.schedule import simulated_schedule
from dev.bench.services import new_registry
from dev.bench.table import number
from verlforge.config.definition import Definition, build_set
from verlforge.config.native import THIRD_PARTY
from verlforge.core.errors import UserError, report
from verlforge.core.lockfile import IMAGE_SET
from verlforge.lock.context import LockContext
from verlforge.oci.built import BuiltImage
from verlforge.plan.native import build_environment

_LIMIT, _CPU = 1.1, "cpu_seconds"
_SUBSET = {"head_dims": "32", "dtypes": "bf16", "without": "alibi,dropout,local,softcap"}
_COMPILING = ("RecordBuild", "CompileShard", "BuildWheel")
_COLD = "Compile, cold"


@dataclass(frozen=True)
class Package:
    stack: Definition
    folder: str
    module: str
    """The Python file to edit."""
    subset: bool

    @property
    def settings(self) -> Mapping[str, str]:
        return _SUBSET if self.subset else {}

    @property
    def jobs(self) -> int:
        return max(
            1, min(cores(), int(memory_gb() / self.stack.recipes[self.folder].build.memory_gb))
        )

    def __str__(self) -> str:
        subset = ", ".join(f"{name}={value}" for name, value in self.settings.items())
        return f"the wheel of {self.folder} for {self.stack.name}, with {subset or 'all kernels'}"


def kernel_rows(
    package: Package, image: BuiltImage, bench: LockContext, peers: bool
) -> Iterator[Row]:
    """The remote cache is started from `image`."""
    write_source(package.stack, package.folder, bench, context := bench.store.scratch())
    if not (context / "src" / package.module).is_file():
        raise UserError(f"{package.folder} has no {package.module}.", "give another --module.")
    with (
        remote_cache(image, bench) as cache,
        new_registry(bench.store.scratch() / "registry") as registry,
    ):
        race = _Race(package, bench, cache, CcachePeer(bench, context, registry.repository), peers)
        yield from race.cold()
        cheap, costly = race.kernels()
        yield race.kernel("Patch one kernel", cheap)
        yield race.kernel("Patch a costly kernel", costly)
        yield race.module()


class _Race:
    def __init__(
        self, package: Package, bench: LockContext, cache: str, peer: CcachePeer, peers: bool
    ) -> None:
        self._package, self._bench, self._peer, self._peers = package, bench, peer, peers
        self._flags = ["--config=ci", f"--remote_cache={cache}"]
        self._flags += [
            f"--//{THIRD_PARTY}/{package.folder}:{k}={v}" for k, v in package.settings.items()
        ]
        self._source, self._units = peer.context / "src", dict[str, Figures]()
        self._cold: dict[str, Figures] = {}

    def cold(self) -> Iterator[Row]:
        """Each contender fills its own cache. Gives the row again when the peer has run too."""
        package, stack = self._package, self._package.stack
        lock, recipe = stack.current_lock(), stack.recipes[package.folder]
        report(f"Compiling {package}, which may take hours")
        with self._our_runner(None) as (checkout, figures, actions):
            announce(f"{_COLD}; {OURS}", figures)
            self._cold[OURS] = summary([figures])
            schedule = simulated_schedule(actions, package.jobs)
            method = f"{package}, on a new runner with an empty cache."
            row = Row(_COLD, method, dict(self._cold), None, "", None, None, unit=_CPU)
            yield dataclasses.replace(row, details={"simulated_schedule": schedule})
            if not self._peers:
                return
            root = lock.files(build_set(recipe.source.name), "deb", "conda", "wheel")
            checkout.set_image(system_keys(stack), {IMAGE_SET: root})
            checkout.bazel(
                "run", "--noremote_upload_local_results", f"{IMAGE}.push", self._peer.image
            )
        env = build_environment(stack, lock, package.folder)
        env |= {f"FLASH_ATTN_{name.upper()}": value for name, value in package.settings.items()}
        self._peer.prepare(recipe.build.prepare, env, package.jobs)
        figures, self._units = self._peer.new_runner(None)
        announce(f"{_COLD}; {FAST}", figures)
        floor = {key: sum(unit[key] for unit in self._units.values()) for key in ("seconds", _CPU)}
        self._cold |= {FAST: summary([figures]), FLOOR: summary([floor])}
        found, details = (
            ratio(self._cold, FAST, _CPU),
            {"simulated_schedule": schedule, "units": self._units},
        )
        yield dataclasses.replace(
            row, figures=self._cold, ratio=found, ratio_to_fast_peer=found, details=details
        )

    def kernels(self) -> tuple[str, str]:
        """Gives the kernels that cost the peer least and most. With no peer, it picks by name."""
        by_cost = sorted(self._units, key=lambda unit: self._units[unit][_CPU])
        files = [
            unit for unit in by_cost if unit.endswith(".cu") and (self._source / unit).is_file()
        ]
        for pattern in ("*_hdim32_bf16_*.cu", "*.cu"):
            files = files or sorted(
                str(f.relative_to(self._source)) for f in self._source.rglob(pattern)
            )
        if not files:
            raise UserError(f"{self._package.folder} has no .cu file.", "give another --recipe.")
        return files[0], files[-1]

    def kernel(self, work: str, file: str) -> Row:
        figures = self._rounds(work, file)
        row = Row(
            work,
            f"{self._package}, after a function is added to {file}. The floor is the compiler's "
            f"own time for that file, in the peer's build. {PIP} is the peer with an empty ccache.",
            figures,
            None,
            f"at most {_LIMIT}x the tuned peer's CPU",
            None,
            ratio(figures, FAST, _CPU),
            1 / _LIMIT,
            unit=_CPU,
        )
        if not self._peers:
            return row
        found = round(figures[OURS][_CPU] / figures[FAST][_CPU], 2)
        ours, theirs = (number(figures[name]["toolchain_cpu_seconds"]) for name in (OURS, FAST))
        return dataclasses.replace(
            row,
            figures=figures | {PIP: self._cold[FAST]},
            ratio=found,
            met=found <= _LIMIT,
            result=f"{found:g}x its CPU; the toolchain took {ours} and {theirs} CPU-s",
        )

    def module(self) -> Row:
        work = f"Edit a Python file of {self._package.folder}"
        figures = self._rounds(work, self._package.module)
        runs, found = figures[OURS]["compiler_runs"], ratio(figures, FAST)
        method = (
            f"{self._package}, after a line is added to {self._package.module}. Each executed "
            f"action of the kinds {', '.join(_COMPILING)} counts as a compiler run."
        )
        result = f"{runs:g} compiler runs"
        return Row(work, method, figures, found, "no compiler runs", not runs, found, None, result)

    def _rounds(self, work: str, file: str) -> dict[str, Figures]:
        floors = []

        @functools.cache
        def edit(_round: int) -> Edit:
            return Edit.of(self._source, file)

        def ours(lap: int) -> Figures:
            with self._our_runner(edit(lap)) as (_, figures, _):
                return figures

        def peer(lap: int) -> Figures:
            figures, units = self._peer.new_runner(edit(lap))
            floors.extend([units[file]] if file in units else [])
            return figures

        runs: dict[str, Run] = {OURS: ours, FAST: peer} if self._peers else {OURS: ours}
        return Rounds(work, runs).until() | ({FLOOR: summary(floors)} if floors else {})

    @contextlib.contextmanager
    def _our_runner(self, edit: Edit | None) -> Iterator[tuple[Checkout, Figures, list[Action]]]:
        """Builds in a new checkout, in which no Bazel runs yet and no root is unpacked."""
        stack, folder = self._package.stack, self._package.folder
        with scratch_checkout(self._bench.store.scratch(), {}, *self._flags) as checkout:
            if edit:
                _add_patch(checkout.folder / stack.recipe_file(folder), edit.patch())
            log = checkout.folder.with_name("actions")
            line = [f"--execution_log_compact_file={log}", f"//{THIRD_PARTY}/{folder}:{stack.name}"]
            with cpu_timeline() as cpu_until:
                figures = measured(lambda: checkout.bazel("build", *line))
            actions = executed_actions(log)
            seals = Path(checkout.env["VERLFORGE_CACHE"]).glob("roots/*.seal")
            unpacked = max((seal.stat().st_mtime for seal in seals), default=0)
            figures["toolchain_cpu_seconds"] = cpu_until(unpacked)
            figures["compiler_runs"] = sum(action.mnemonic in _COMPILING for action in actions)
            yield checkout, figures, actions


def _add_patch(recipe: Path, patch: str) -> None:
    """Patches the recipe itself, since a stack's patch would give the build another name."""
    recipe.with_name("timed-edit.patch").write_text(patch)
    keys = yaml.safe_load(recipe.read_text())
    recipe.write_text(
        json.dumps(keys | {"patches": [*keys.get("patches", []), "timed-edit.patch"]})
    )
