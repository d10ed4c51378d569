"""Says which packages of a new resolution are behind their newest releases, and why."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

from verlforge.config.definition import Definition
from verlforge.core.errors import UserError
from verlforge.core.lockfile import LockedFile
from verlforge.lock.conda_facts import CondaFacts
from verlforge.lock.holders import Facts, indented
from verlforge.lock.stack import StackResolver
from verlforge.lock.stack_lines import StackLines
from verlforge.lock.wheel_facts import WheelFacts

MAX_EXPLAINED = 3
"""An explanation takes a resolution, so an ordinary lock gives only this many."""
_FAR = 3


class Newer:
    def __init__(self, definition: Definition, resolver: StackResolver, lines: StackLines) -> None:
        self._definition, self._resolver, self._lines = definition, resolver, lines
        self._wheels = WheelFacts(resolver.wheels, resolver.request, resolver.image, lines)
        conda = CondaFacts(resolver.conda, definition.stack.python_version, resolver.image, lines)
        self._facts: list[Facts] = [conda, self._wheels]

    def held_back(self) -> Iterator[str]:
        """Describes every package of the image that has a newer release."""
        for deb in (file for file in self._resolver.image if file.kind == "deb"):
            pins = [line for line in self._lines.naming(deb.name, "debs") if "=" in line.text]
            if pins and (newest := self._resolver.newest_deb(deb.name)) != deb.version:
                yield from _entry(
                    "deb", deb.name, deb.version, newest, [f"The stack has {pins[0]}."]
                )
        for facts in self._facts:
            for name, newest in sorted(facts.newest(facts.versions).items()):
                if facts.is_newer(newest, version := facts.versions[name]):
                    yield from _entry(
                        facts.kind, name, version, newest, _holders(facts, name, newest)
                    )
        definition = self._definition
        sources = {folder: r.source for folder, r in definition.recipes.items() if r.source.sdist}
        releases = self._wheels.newest(source.name for source in sources.values())
        for folder, source in sources.items():
            if self._wheels.is_newer(newest := releases[source.name], source.version):
                where = definition.changed_by.get(folder) or definition.recipe_file(folder)
                holder = f"Its recipe has `{source.sdist}`; see {where}."
                yield from _entry("native", source.name, source.version, newest, [holder])

    def far_behind(self, kept: Iterable[LockedFile]) -> Iterator[str]:
        """Warns of each requested package for which an old version has just been chosen."""
        pins = {(file.kind == "conda", file.name, file.version) for file in kept}
        explained = itertools.count()
        for facts in self._facts:
            is_conda, versions = facts.kind == "conda", facts.versions
            chosen = [n for n in facts.asked_for() if (is_conda, n, versions[n]) not in pins]
            for name, newest in sorted(facts.newest(chosen, within_own_limits=True).items()):
                if is_far_behind(versions[name], newest):
                    why = f"`tools/bazel run //tools:why -- {self._definition.name} {name}`"
                    holders: Sequence[str] = [f"{why} says what holds it back."]
                    if next(explained) < MAX_EXPLAINED:
                        holders = _holders(facts, name, newest)
                    title = f"warning: {name} gets version {versions[name]}, far behind {newest}."
                    yield "\n".join([title, *indented(holders)])


def is_far_behind(version: str, newest: str) -> bool:
    """That is a major version, which is 0.N for 0.N.x, or several steps of a later number."""
    pairs = itertools.zip_longest(_numbers(version), _numbers(newest), fillvalue=0)
    for position, (old, new) in enumerate(pairs):
        if old != new:
            is_major = position == 0 or (position == 1 and version.startswith("0."))
            return new - old >= (1 if is_major else _FAR)
    return False


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.split(r"[^\d.]", version)[0].split(".") if number]


def _holders(facts: Facts, name: str, newest: str) -> list[str]:
    """The newest release may be an sdist that does not build, which is an answer too."""
    try:
        return facts.holders(name, newest)
    except UserError as error:
        return [f"Trying {newest} failed: {error.problem}"]


def _entry(kind: str, name: str, version: str, newest: str, holders: list[str]) -> Iterator[str]:
    yield f"  {kind} {name} {version}, newest {newest}"
    yield from indented(holders, 2)
