"""Assembling a stack's prebuilt wheels from nothing. The rows of everyday.py go on from there."""

import contextlib
import functools
from collections.abc import Iterator, Mapping

from packaging.utils import canonicalize_name

from dev.bench import floors
from dev.bench.contenders import Contender, Ours, ready
from dev.bench.contents import Contents, contents_of
from dev.bench.everyday import Everyday
from dev.bench.measure import FLOOR, Figures, Rounds, Run
from dev.bench.releases import PURE, other_releases
from dev.bench.report import FAST, OURS, PIP, Row, all_met, at_least, ratio
from dev.bench.track import Track, new_track
from verlforge.config.definition import Definition
from verlforge.core.errors import UserError
from verlforge.core.lockfile import IMAGE_SET
from verlforge.lock.context import LockContext

_WORK, _PIP_TARGET, _FAST_TARGET = "Assemble and push, cold", 6, 5
_MID_SIZED_BYTES = 2_000_000


def assemble_rows(
    definition: Definition, bump: str, bench: LockContext, peers: bool
) -> Iterator[Row]:
    """Gives the cold row twice: after one round, and complete."""
    locked = definition.current_lock().files(IMAGE_SET, "wheel")
    name, _, version = bump.partition("==")
    old = next((wheel for wheel in locked if wheel.name == canonicalize_name(name)), None)
    others = [wheel for wheel in locked if wheel != old and wheel.filename.endswith(PURE)]
    if not old or version in ("", old.version):
        raise UserError(
            f"--bump {bump} is no other version of a wheel in {definition.lock_file}.",
            "give NAME==VERSION of one that is pure Python.",
        )
    if not others:
        raise UserError(
            f"{definition.name} has only one pure-Python wheel.", "give another --stack."
        )
    surprise = min(others, key=lambda wheel: abs(wheel.size - _MID_SIZED_BYTES))
    expected, unexpected = other_releases(old, version, bench), other_releases(surprise, "", bench)
    wheels = dict(zip(locked, bench.downloaded(locked), strict=True))
    contents = contents_of(definition, wheels, old.name)
    with new_track(definition, bench) as track:
        with contextlib.ExitStack() as stack:
            kept: dict[str, Contender] = {}

            def cold(name: str, number: int) -> Figures:
                """The disk holds two contenders, so later rounds come after the other rows."""
                with contextlib.ExitStack() as own:
                    contender = own.enter_context(ready(name, track))
                    contender.prepare(contents)
                    figures = contender.registry.measured(contender.push)
                    if number == 0 and name != PIP:
                        if isinstance(contender, Ours):
                            contender.free_disk()
                        kept[name] = contender
                        stack.push(own.pop_all())
                return figures

            runs: dict[str, Run] = {FLOOR: lambda _: floors.of_wheels(wheels.values())}
            for contender in [PIP, OURS, FAST] if peers else [OURS]:
                runs[contender] = functools.partial(cold, contender)
            rounds = Rounds(_WORK, runs)
            yield _cold_row(track, contents, rounds.until(1))
            yield from Everyday(kept, contents).rows(expected, unexpected)
        yield _cold_row(track, contents, rounds.until())


def _cold_row(track: Track, contents: Contents, figures: Mapping[str, Figures]) -> Row:
    size = sum(wheel.size for wheel in contents.wheels) / 1e9
    to_pip, to_fast = ratio(figures, PIP), ratio(figures, FAST)
    return Row(
        _WORK,
        f"the {len(contents.wheels)} wheels of {track.definition.name} ({size:.2f} GB), from an "
        "index to a registry, both on loopback. Each contender's daemon runs, and has pushed the "
        "base. The floor hashes each wheel and compiles each module once.",
        figures,
        to_pip,
        f"{_FAST_TARGET}x the tuned peer; {_PIP_TARGET}x pip",
        all_met(at_least(to_pip, _PIP_TARGET), at_least(to_fast, _FAST_TARGET)),
        to_fast,
        _FAST_TARGET,
        f"{to_pip:g}x pip, which took {figures[PIP]['seconds']:,.0f} s" if to_pip else "",
    )
