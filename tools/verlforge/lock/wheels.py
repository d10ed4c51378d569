"""Resolves PyPI's packages with uv."""

import dataclasses
import re
import tomllib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from verlforge.config.removal import name_in
from verlforge.core import process
from verlforge.core.errors import UserError
from verlforge.core.lockfile import LockedFile
from verlforge.core.urls import filename_of
from verlforge.lock.pins import Pins
from verlforge.lock.provided import Provided
from verlforge.lock.uv import Uv

PINS = "pins.txt"
_INSTALLED = "installed"
# A base's other extensions were compiled against these.
_NEVER_REPLACED = ("torch", "torchaudio", "torchvision", "triton", "pytorch-triton")


@dataclass(frozen=True)
class WheelRequest:
    origin: str
    requirements: Sequence[str]
    provided: Sequence[Provided] = ()
    constraints: Sequence[str] = ()
    overrides: Sequence[str] = ()
    exclude: Sequence[str] = ()
    without_requirements: Sequence[str] = ()
    preferred: Sequence[LockedFile] = ()
    allow_sdists: bool = True
    hashes: Mapping[str, Collection[str]] = field(default_factory=dict)
    """For some packages, the only SHA-256 hashes that their file may have."""
    offered: Sequence[Provided] = ()
    """Packages from git. Each takes the place of the index's, if anything requires it."""
    written_at: Mapping[str, str] = field(default_factory=dict)
    """The file and line of each package that is named outside the stack's own file."""


class WheelResolver:
    """Wheels in `by_url` replace the index's. `installed` lists the packages of a base image."""

    def __init__(
        self, uv: Uv, by_url: Sequence[LockedFile] = (), installed: Sequence[Provided] = ()
    ) -> None:
        self.uv, self._context = uv, uv.context
        self._by_url = {file.name: file for file in by_url}
        self._installed = {d.name: d for d in installed if d.name not in self._by_url}

    def resolve(self, request: WheelRequest) -> list[LockedFile]:
        """A package with no wheel for the image's Python comes back as an sdist."""
        work, result = self.attempt(request)
        if result.status != 0:
            self._check_fixed_versions(request)
        self._check(result, request)
        self.uv.indexes.supply_hashes(
            Pins.read(work / PINS).versions,
            request.preferred,
            lambda wheel: self.uv.rank_of(wheel) is not None,
        )
        arguments = [f"--find-links={_INSTALLED}", PINS, "--output-file=pylock.toml", "--no-deps"]
        self._check(self.uv.compile(work, request.origin, *arguments), request)
        packages = tomllib.loads((work / "pylock.toml").read_text()).get("packages", [])
        offered = {each.name: each.file for each in request.offered if each.file} | self._by_url
        fixed, pins = self.fixed_versions(request), {pin.name: pin for pin in request.preferred}
        files = []
        for package in packages:
            name, installed = package["name"], self._installed.get(package["name"])
            if name in offered:
                files.append(offered[name])
            elif {"archive", "directory", "vcs"} & package.keys():
                if name not in fixed:
                    raise UserError(
                        f"{request.origin}: a wheel that is given by URL requires {name} by URL.",
                        f"list {name} under `overrides`, and with that URL under `wheels`.",
                    )
            elif not (installed and installed.version == package["version"]):
                files.append(self._file(package, pins.get(name), request.hashes.get(name, ())))
        for file in files:
            if (allowed := request.hashes.get(file.name)) and file.sha256 not in allowed:
                raise UserError(
                    f"{request.origin}: {file.filename} has the SHA-256 {file.sha256}, which is "
                    f"not among the hashes that `requirements` lists for {file.name}.",
                    "if you trust that file, write the requirements file again with hashes for "
                    f"Python {self.uv.python} on x86-64 Linux.",
                )
        return files

    def attempt(self, request: WheelRequest) -> tuple[Path, process.Result]:
        """Returns a folder and uv's result. After a success, PINS in that folder has the pins."""
        work = self._context.store.scratch()
        _check_one_provider_each(request, self._by_url)
        stand_ins = [provided.as_requirement(work) for provided in request.provided]
        offers = [*request.offered, *map(self._describe_wheel, self._by_url.values())]
        for file in self._by_url.values():
            self._check_platform(file, request.origin)
        preferred = {d.name: d.version for d in self._installed.values()}
        preferred |= {file.name: file.version for file in request.preferred}
        fixed = {each.name: each for each in [*request.provided, *offers]}
        inputs = {
            "in.txt": [*request.requirements, *stand_ins],
            "constraints.txt": [
                *request.constraints,
                *self._offer_installed(work, request),
                *(offer.as_requirement(work) for offer in offers),
            ],
            "overrides.txt": [_override(t, fixed, work, request.origin) for t in request.overrides],
            "excludes.txt": request.exclude,
            "uv.toml": [
                f'[[dependency-metadata]]\nname = "{name}"' for name in request.without_requirements
            ],
            # uv prefers the versions that its output file already has.
            PINS: [f"{name}=={version}" for name, version in preferred.items()],
        }
        for name, lines in inputs.items():
            (work / name).write_text("".join(f"{line}\n" for line in lines))
        options = [f"--{name}={name}.txt" for name in ("constraints", "overrides", "excludes")]
        options += [] if request.allow_sdists else ["--only-binary=:all:"]
        options += [f"--find-links={_INSTALLED}", f"--output-file={PINS}"]
        return work, self.uv.compile(work, request.origin, "in.txt", *options)

    def fixed_versions(self, request: WheelRequest) -> dict[str, Provided]:
        """Gives the packages whose versions uv cannot choose."""
        holder = "the base image. Name it under `overrides` to replace it"
        of_base = [d for d in self._installed.values() if d.name in _NEVER_REPLACED]
        fixed = [dataclasses.replace(each, holder=holder) for each in of_base]
        fixed += [*map(self._describe_wheel, self._by_url.values()), *request.offered]
        return {each.name: each for each in [*fixed, *request.provided]}

    def _describe_wheel(self, file: LockedFile) -> Provided:
        described = Provided.from_wheel(self._context.downloaded([file])[0])
        return dataclasses.replace(described, holder=f"the URL {file.details['url']}")

    def _check_platform(self, file: LockedFile, origin: str) -> None:
        if self.uv.rank_of(file.filename) is None:
            raise UserError(
                f"{origin}: {file.filename} is not for Python {self.uv.python} on x86-64 "
                f"Linux with glibc 2.{self.uv.glibc_minor}.",
                "give the URL of a wheel for that Python and platform.",
            )

    def _offer_installed(self, work: Path, request: WheelRequest) -> Iterator[str]:
        """Offers uv the base image's packages, and yields the constraints for them."""
        (work / _INSTALLED).mkdir()
        overridden = {canonicalize_name(Requirement(text).name) for text in request.overrides}
        for name, distribution in self._installed.items():
            distribution.as_requirement(work / _INSTALLED)
            if name in _NEVER_REPLACED and name not in overridden:
                yield f"{name}=={distribution.version}"

    def _check_fixed_versions(self, request: WheelRequest) -> None:
        """uv would claim that the index has no such version."""
        fixed = self.fixed_versions(request)
        replaced = set(map(name_in, [*request.overrides, *request.exclude]))
        for wanted in map(Requirement, request.requirements):
            name = canonicalize_name(wanted.name)
            if wanted.marker or name in replaced or not (provided := fixed.get(name)):
                continue
            if not wanted.specifier.contains(provided.version, prereleases=True):
                raise UserError(
                    f"{request.written_at.get(name, request.origin)} asks for {wanted}, but "
                    + provided.held(),
                    f"change the version that is held, or allow {provided.version} as well.",
                )

    def _check(self, result: process.Result, request: WheelRequest) -> None:
        if result.status == 0:
            return
        # uv says that there is "no version" of a package that it was given at another version.
        words = set(re.findall(r"[\w-]+", result.stderr))
        held = [each for name, each in self.fixed_versions(request).items() if name in words]
        lines = [f" {at} names {name}." for name, at in request.written_at.items() if name in words]
        result.check(
            f"{request.origin}: uv cannot satisfy the Python requirements",
            "loosen one of the requirements above, or replace it under `overrides`."
            + "".join(lines)
            + " uv could choose no other version of these packages:" * bool(held)
            + "".join(f"\n    {each.held()}" for each in held)
            + self.uv.advice(result.stderr),
        )

    def _file(
        self, package: Mapping[str, Any], pin: LockedFile | None, hashes: Collection[str]
    ) -> LockedFile:
        name, version = package["name"], package["version"]
        wheels = {filename_of(wheel["url"]): wheel for wheel in package.get("wheels", [])}
        ranks = {wheel: rank for wheel in wheels if (rank := self.uv.rank_of(wheel)) is not None}
        if pin and pin.version == version and self.uv.indexes.still_serves(pin):
            same_file = pin.filename in ranks or (pin.kind == "sdist" and not ranks)
            if same_file and (not hashes or pin.sha256 in hashes):
                return pin
        candidates = [("wheel", wheels[w]) for w in sorted(ranks, key=lambda w: (ranks[w], w))]
        candidates += [("sdist", package["sdist"])] if "sdist" in package else []
        files = (self.uv.indexes.locked(kind, name, version, file) for kind, file in candidates)
        best = next(files)
        if not hashes or best.sha256 in hashes:
            return best
        return next((file for file in files if file.sha256 in hashes), best)


def _check_one_provider_each(request: WheelRequest, by_url: Mapping[str, LockedFile]) -> None:
    holders = {name: f"the URL {file.details['url']}" for name, file in by_url.items()}
    for each in [*request.offered, *request.provided]:
        if holders.setdefault(each.name, each.holder) != each.holder:
            raise UserError(
                f"{request.origin}: {each.name} would come both from {holders[each.name]} and "
                f"from {each.holder}.",
                "take one of the two out. `remove` takes out one that the stack inherits.",
            )


def _override(text: str, fixed: Mapping[str, Provided], work: Path, origin: str) -> str:
    """uv would otherwise take a second copy of a provided package from the index."""
    override = Requirement(text)
    if not (provided := fixed.get(canonicalize_name(override.name))):
        return text
    if not override.specifier.contains(provided.version, prereleases=True):
        raise UserError(
            f"{origin}: overrides: {text} cannot be met. {provided.held()}",
            f"change the version there, or take that package out with `remove` and list {text} "
            "under `wheels`.",
        )
    pointed = Requirement(provided.as_requirement(work))
    pointed.extras, pointed.marker = override.extras, override.marker
    return str(pointed)
