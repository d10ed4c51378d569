"""What people do to an image that is built already: rebuild, bump, edit and run."""

import contextlib
import dataclasses
import functools
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import cast

from dev.bench import floors
from dev.bench.checkout import IMAGE
from dev.bench.contenders import Contender, Ours, Peer
from dev.bench.contents import TEAM, Contents, Wheels, team_project
from dev.bench.measure import FLOOR, ROUNDS, Figures, Rounds, Run, measured
from dev.bench.report import FAST, OURS, Row, against_fast_peer, ratio
from dev.bench.table import number
from verlforge.core import process

_CHANGE_TARGET, _START_LIMIT = 2, 2
_LAUNCHER = "verlforge's launcher alone"


class Everyday:
    """Each row goes on from the image that the last one left, so no change is ever undone."""

    def __init__(self, contenders: Mapping[str, Contender], contents: Contents) -> None:
        self._contenders, self._contents = contenders, contents
        self._ours = cast(Ours, contenders[OURS])

    def rows(self, expected: Wheels, unexpected: Wheels) -> Iterator[Row]:
        yield self._bump("Bump one pin and push", expected, _CHANGE_TARGET)
        yield self._bump("Bump an unexpected pin and push", unexpected, None)
        yield self._edit()
        yield self._nothing()
        yield self._start()

    def _bump(self, work: str, releases: Wheels, target: float | None) -> Row:
        name = next(iter(releases)).name
        others = {
            wheel: path for wheel, path in self._contents.wheels.items() if wheel.name != name
        }
        series = {w: path for w, path in self._contents.wheels.items() if w.name == name} | {
            **releases
        }
        laps = [
            dataclasses.replace(self._contents, wheels=others | {wheel: path})
            for wheel, path in releases.items()
        ]
        paths = list(series.values())
        figures = self._pushes(
            work, laps, lambda n: floors.of_wheels([paths[n + 1]], paths[: n + 1])
        )
        method = (
            f"{name} goes through {', '.join(wheel.version for wheel in series)}. Locking is not "
            "timed. The floor hashes the wheel, and compiles the modules that no earlier one had."
        )
        return against_fast_peer(work, method, figures, target)

    def _edit(self) -> Row:
        work = "Edit the team's own package and push"
        first, *laps = (
            dataclasses.replace(self._contents, project=team_project(uuid.uuid4().hex))
            for _ in range(1 + ROUNDS)
        )
        for contender in self._contenders.values():
            contender.prepare(first)
            contender.push()
        folder = self._ours.checkout.folder / TEAM
        files = [folder / name for name in first.project]
        figures = self._pushes(
            work, laps, lambda _: floors.of_edit(files, folder / TEAM / "__init__.py")
        )
        method = (
            "one line changes in a setuptools project of 20 modules, which has been pushed before. "
            "The floor hashes its files and compiles one."
        )
        return against_fast_peer(work, method, figures, _CHANGE_TARGET)

    def _nothing(self) -> Row:
        work, workspace = "Build with nothing to do", self._ours.checkout.folder
        runs = {name: _repeated(contender.build) for name, contender in self._contenders.items()}
        runs[FLOOR] = lambda _: floors.of_looking(workspace)
        method = (
            "`tools/bazel build` against a fully cached `docker build`, each after an untimed one. "
            "The floor looks at each file of the workspace."
        )
        return against_fast_peer(work, method, Rounds(work, runs).until(), 1)

    def _start(self) -> Row:
        work, checkout = "Start a command", self._ours.checkout
        script = checkout.folder.with_name("launcher")
        checkout.bazel("run", f"--script_path={script}", f"{IMAGE}.run", "--", "true")

        def launch() -> None:
            done = process.run([script], env=checkout.env)
            done.check("the launcher of `.run` failed", "fix its error above.")

        with contextlib.ExitStack() as stack:
            starts: dict[str, Callable[[], object]] = {OURS: self._ours.start, _LAUNCHER: launch}
            if isinstance(peer := self._contenders.get(FAST), Peer):
                starts[FAST] = stack.enter_context(peer.pulled())
            starts[FLOOR] = lambda: process.run(["true"])
            figures = Rounds(work, {name: _repeated(one) for name, one in starts.items()}).until()
        method = (
            "`tools/bazel run IMAGE.run -- true` against `docker run --rm --network=host`, each "
            "after an untimed one. The launcher alone is what Bazel starts. The floor is `true`."
        )
        found = ratio(figures, FAST)
        return dataclasses.replace(
            against_fast_peer(work, method, figures, 1 / _START_LIMIT),
            ratio=found and round(1 / found, 2),
            target=f"at most {_START_LIMIT}x the time of `docker run`",
            result=f"{number(figures[_LAUNCHER]['seconds'])} s without Bazel",
        )

    def _pushes(self, work: str, laps: Sequence[Contents], floor: Run) -> dict[str, Figures]:
        def push(contender: Contender, lap: int) -> Figures:
            contender.prepare(laps[lap])
            return contender.registry.measured(contender.push)

        runs: dict[str, Run] = {n: functools.partial(push, c) for n, c in self._contenders.items()}
        # Every contender must end with the same image, however long it takes.
        figures = Rounds(work, runs | {FLOOR: floor}, long_s=float("inf")).until()
        self._contents = laps[-1]
        return figures


def _repeated(work: Callable[[], object]) -> Run:
    work()
    return lambda _: measured(work)
