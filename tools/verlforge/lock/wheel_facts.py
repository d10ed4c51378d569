"""Asks uv who requires an image's Python packages, and what holds them at their versions."""

import functools
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from verlforge.config.removal import name_in
from verlforge.core.lockfile import LockedFile
from verlforge.core.urls import without_credentials
from verlforge.lock.context import Upgrade
from verlforge.lock.holders import listed, moves, quoted
from verlforge.lock.pins import Pins
from verlforge.lock.stack_lines import StackLine, StackLines
from verlforge.lock.uv import NO_SOLUTION
from verlforge.lock.wheels import PINS, WheelRequest, WheelResolver

_ASKING = ("wheels", "dependencies")
_LIMITING = ("constraints", "overrides")


class WheelFacts:
    """`files` are the image's files in a lock, which need not satisfy `request` any more."""

    kind = "wheel"

    def __init__(
        self,
        resolver: WheelResolver,
        request: WheelRequest,
        files: Sequence[LockedFile],
        lines: StackLines,
    ) -> None:
        self._resolver, self._lines = resolver, lines
        self._fixed = resolver.fixed_versions(request)
        built = {each.name for each in [*request.provided, *request.offered]}
        pins = [f for f in files if f.kind in ("wheel", "sdist") and "url" not in f.details]
        self._request = replace(request, preferred=[f for f in pins if f.name not in built])
        self.versions = {file.name: file.version for file in self._request.preferred}
        """The packages that uv chose from an index."""

    @functools.cached_property
    def requirers(self) -> Mapping[str, Sequence[str]]:
        """For each Python package of the image, those that require it."""
        pins = [f"{name}=={version}" for name, version in self.versions.items()]
        work, result = self._resolver.attempt(replace(self._request, constraints=pins))
        if result.status != 0:
            work, result = self._resolver.attempt(self._forced_to_the_lock())
        result.check(
            f"{self._request.origin}: uv cannot find the locked Python packages",
            "check that the index still has the packages that uv names, or lock the stack again.",
        )
        return Pins.read(work / PINS).requirers

    def asked_for(self) -> list[str]:
        """Names the packages that the user asks for, and whose version the user leaves open."""
        names = dict.fromkeys(line.name for line in self._lines.under(*_ASKING))
        return [n for n in names if n in self.versions and not _is_exact(self._own_limit(n))]

    def newest(self, names: Iterable[str], within_own_limits: bool = False) -> dict[str, str]:
        """Gives each package's newest release for the image's Python, whatever it requires."""
        if not (texts := [f"{n}{self._own_limit(n) if within_own_limits else ''}" for n in names]):
            return {}
        uv, origin = self._resolver.uv, self._request.origin
        ((work := uv.context.store.scratch()) / "in.txt").write_text("\n".join(texts))
        uv.compile(work, origin, "in.txt", "--no-deps", f"--output-file={PINS}").check(
            f"{origin}: uv cannot find the newest releases",
            "check that the index still has the packages that uv names.",
        )
        return Pins.read(work / PINS).versions

    @staticmethod
    def is_newer(version: str, than: str) -> bool:
        return Version(version) > Version(than)

    def after(self, upgrade: Upgrade) -> Mapping[str, str]:
        request = replace(self._request, preferred=upgrade.kept(self._request.preferred))
        work, result = self._resolver.attempt(request)
        return Pins.read(work / PINS).versions if result.status == 0 else {}

    def limits(self, name: str) -> list[StackLine]:
        """Returns the user's lines that limit a package's version. An override wins."""
        keys = _LIMITING if self._lines.naming(name, "overrides") else (*_ASKING, *_LIMITING)
        return [line for line in self._lines.naming(name, *keys) if self._specifier(line.text)]

    def holders(self, name: str, newest: str) -> list[str]:
        """Says what keeps a package from the version `newest`."""
        return [
            f"The stack has {line}."
            for line in self.limits(name)
            if not self._specifier(line.text).contains(newest, prereleases=True)
        ] or list(self._tried(name, newest))

    def _tried(self, name: str, newest: str) -> Iterator[str]:
        # Without these pins, uv would explain every release of each package that requires it.
        beside = {n: self.versions[n] for n in self.requirers.get(name, ()) if n in self.versions}
        pins = [f"{each}=={version}" for each, version in (beside | {name: newest}).items()]
        # uv would word a constraint as some package's requirement, but an override yields to no
        # requirement.
        overridden = _naming(pins, set(map(name_in, self._request.overrides)))
        request = replace(
            self._request,
            requirements=[*pins, *self._request.requirements],
            constraints=[*self._request.constraints, *overridden],
        )
        work, result = self._resolver.attempt(request)
        if result.status == 0:
            yield moves(name, newest, self.versions, Pins.read(work / PINS).versions)
            return
        text = result.stderr.partition(NO_SOLUTION)[2].partition("\n")[2].partition("hint:")[0]
        text = re.sub(r"^\W*(cause: )?", "", " ".join(without_credentials(text).split()))
        words = dict.fromkeys(re.findall(r"\w[\w-]*", text))
        kept = listed([f"{each} {version}" for each, version in beside.items() if each in words])
        yield quoted(f"Asked for {name} {newest}{kept and f' beside {kept}'}, uv says:", [text])
        named = [each for each in words if each != name]
        yield from (self._fixed[each].held() for each in named if each in self._fixed)
        yield from (f"The stack has {line}." for each in named for line in self.limits(each))

    def _own_limit(self, name: str) -> SpecifierSet:
        specifiers = (self._specifier(line.text) for line in self.limits(name))
        return functools.reduce(SpecifierSet.__and__, specifiers, SpecifierSet())

    def _specifier(self, text: str) -> SpecifierSet:
        """A line whose marker does not hold in the image limits nothing."""
        requirement, python = Requirement(text), self._resolver.uv.python
        image = {"python_version": python, "python_full_version": f"{python}.0"}
        applies = not requirement.marker or requirement.marker.evaluate(image)
        return requirement.specifier if applies else SpecifierSet()

    def _forced_to_the_lock(self) -> WheelRequest:
        """Overrides every requirement with the locked version, for a stack that has moved on."""
        request = self._request
        versions = {name: each.version for name, each in self._fixed.items()} | self.versions
        extras: dict[str, set[str]] = {name: set() for name in versions}
        stated = [*request.requirements, *(t for each in request.provided for t in each.requires)]
        for text in _naming(stated, versions):  # An override would drop the extras.
            extras[name_in(text)] |= Requirement(text).extras
        return replace(
            request,
            requirements=_naming(request.requirements, versions),
            provided=[replace(p, requires=_naming(p.requires, versions)) for p in request.provided],
            constraints=(),
            overrides=[f"{n}[{','.join(sorted(extras[n]))}]=={v}" for n, v in versions.items()],
        )


def _naming(requirements: Iterable[str], names: Collection[str]) -> list[str]:
    return [text for text in requirements if name_in(text) in names]


def _is_exact(limit: SpecifierSet) -> bool:
    return any(each.operator in ("==", "===") and "*" not in each.version for each in limit)
