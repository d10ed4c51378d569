"""Resolves PyPI's packages with uv."""

import os
import re
import sys
import tomllib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging import tags
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version
from uv import find_uv_bin

from verlforge.archive.python_layout import PythonLayout
from verlforge.core import process
from verlforge.core.errors import UserError
from verlforge.core.files import sha256_of
from verlforge.core.lockfile import LockedFile
from verlforge.core.urls import filename_of
from verlforge.download.http_failures import server_fix
from verlforge.download.simple_index import project_files
from verlforge.download.transfer import Client, TransferError
from verlforge.lock.context import LockContext
from verlforge.lock.provided import Provided

_INSTALLED = "installed"
_INDEX_VARIABLE = "VERLFORGE_PYPI_INDEX"
_NEWEST_GLIBC_KNOWN_TO_UV = 40
# A base's other extensions were compiled against these.
_NEVER_REPLACED = ("torch", "torchaudio", "torchvision", "triton", "pytorch-triton")
_OLD_PLATFORM_NAMES = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}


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


class WheelResolver:
    """Wheels in `by_url` replace the index's. `installed` lists the packages of a base image."""

    def __init__(
        self,
        context: LockContext,
        layout: PythonLayout,
        glibc: str,
        by_url: Sequence[LockedFile] = (),
        installed: Sequence[Provided] = (),
    ) -> None:
        self._context = context
        self._by_url = {file.name: file for file in by_url}
        self._installed = {d.name: d for d in installed if d.name not in self._by_url}
        self._client = Client(context.settings.ca_bundle)
        self._index = context.settings.pypi_indexes[0]
        self._python = layout.version
        self._glibc_minor = min(Version(glibc).minor, _NEWEST_GLIBC_KNOWN_TO_UV)
        self._ranks = _tag_ranks(layout.version, self._glibc_minor)

    def resolve(self, request: WheelRequest) -> list[LockedFile]:
        """A package with no wheel for the image's Python comes back as an sdist."""
        work = self._context.store.scratch()
        stand_ins = [provided.as_requirement(work) for provided in request.provided]
        preferred = {d.name: d.version for d in self._installed.values()}
        preferred |= {file.name: file.version for file in request.preferred}
        inputs = {
            "in.txt": [*request.requirements, *stand_ins],
            "constraints.txt": [*request.constraints, *self._offers(work, request)],
            "overrides.txt": request.overrides,
            "excludes.txt": request.exclude,
            "uv.toml": [
                f'[[dependency-metadata]]\nname = "{name}"' for name in request.without_requirements
            ],
            # uv prefers the versions that its output file already has.
            "pins.txt": [f"{name}=={version}" for name, version in preferred.items()],
        }
        for name, lines in inputs.items():
            (work / name).write_text("".join(f"{line}\n" for line in lines))
        limits = [f"--{name}={name}.txt" for name in ("constraints", "overrides", "excludes")]
        limits += [] if request.allow_sdists else ["--only-binary=:all:"]
        self._uv(work, request, "in.txt", "--output-file=pins.txt", *limits)
        self._uv(work, request, "pins.txt", "--output-file=pylock.toml", "--no-deps")
        packages = tomllib.loads((work / "pylock.toml").read_text()).get("packages", [])
        files = []
        for package in packages:
            name, installed = package["name"], self._installed.get(package["name"])
            if name in self._by_url:
                files.append(self._by_url[name])
            elif "archive" not in package and not (
                installed and installed.version == package["version"]
            ):
                files.append(self._file(package, request.preferred))
        return files

    def _offers(self, work: Path, request: WheelRequest) -> Iterator[str]:
        """Offers uv the packages that need no index, and yields the constraints for them."""
        (work / _INSTALLED).mkdir()
        overridden = {canonicalize_name(Requirement(text).name) for text in request.overrides}
        for name, distribution in self._installed.items():
            distribution.as_requirement(work / _INSTALLED)
            if name in _NEVER_REPLACED and name not in overridden:
                yield f"{name}=={distribution.version}"
        for file in self._by_url.values():
            if not self._ranks_of(file.filename):
                raise UserError(
                    f"{request.origin}: {file.filename} is not for Python {self._python} on x86-64 "
                    f"Linux with glibc 2.{self._glibc_minor}.",
                    "give the URL of a wheel for that Python and platform.",
                )
            if any(provided.name == file.name for provided in request.provided):
                raise UserError(
                    f"{request.origin}: {file.name} has a URL, and also comes from `conda` "
                    "or `native`.",
                    "remove it either from `wheels` or from that other list.",
                )
            yield Provided.from_wheel(self._context.downloaded([file])[0]).as_requirement(work)

    def sdist(self, name: str, version: str, origin: str) -> LockedFile:
        try:
            files = project_files(self._client, self._index, name)
        except TransferError as error:
            fix = server_fix(str(error), _INDEX_VARIABLE) or "check the name in `source.sdist`."
            raise UserError(f"{origin}: cannot look up {name}: {error}", fix) from error
        for filename, url in sorted(files.items()):
            if filename.endswith((f"-{version}.tar.gz", f"-{version}.zip")):
                return self._locked("sdist", name, version, {"url": url})
        raise UserError(
            f"{origin}: the index has no sdist of {name} {version}.",
            "set `source.sdist` to a release that has one, or use `source.git`.",
        )

    def _uv(self, work: Path, request: WheelRequest, *arguments: str) -> None:
        settings = self._context.settings
        env = {
            **settings.environment,
            **({"SSL_CERT_FILE": settings.ca_bundle} if settings.ca_bundle else {}),
            "PATH": os.environ.get("PATH", os.defpath),
            "UV_DEFAULT_INDEX": self._index,
            "UV_CACHE_DIR": str(Path(settings.cache_dir, "uv")),
            "UV_HTTP_TIMEOUT": "180",
        }
        options = [
            "--quiet",
            "--config-file=uv.toml",
            f"--find-links={_INSTALLED}",
            f"--python={Path(sys.executable).resolve()}",
            f"--python-version={self._python}",
            f"--python-platform=x86_64-manylinux_2_{self._glibc_minor}",
        ]
        command = [find_uv_bin(), "pip", "compile", *options, *arguments]
        result = process.run(command, env=env, cwd=work)
        if fix := server_fix(result.stderr, _INDEX_VARIABLE):
            result.check(f"{request.origin}: uv cannot read the Python index", fix)
        if "No solution found" not in result.stderr:
            result.check(
                f"{request.origin}: uv failed before it could resolve the Python requirements",
                "if uv names a package above, pin a version of it that has a wheel, or make it a "
                "native package. Otherwise run `tools/bazel run //tools:doctor`.",
            )
        words = set(re.findall(r"[\w-]+", result.stderr))
        held = [d for d in self._installed.values() if d.name in _NEVER_REPLACED]
        fixed = ", ".join(
            f"{s.name} {s.version}" for s in [*request.provided, *held] if s.name in words
        )
        result.check(
            f"{request.origin}: uv cannot satisfy the Python requirements",
            "loosen one of the requirements above, or replace it under `overrides`."
            + f" These versions can be changed only in `conda`, `native` or `base`: {fixed}."
            * bool(fixed),
        )

    def _file(self, package: Mapping[str, Any], preferred: Iterable[LockedFile]) -> LockedFile:
        name, version = package["name"], package["version"]
        usable = sorted(
            (min(ranks), filename_of(wheel["url"]), index)
            for index, wheel in enumerate(package.get("wheels", []))
            if (ranks := self._ranks_of(filename_of(wheel["url"])))
        )
        filenames = [filename for _, filename, _ in usable]
        for pin in preferred:
            same_file = pin.filename in filenames or (pin.kind == "sdist" and not usable)
            same_release = (pin.name, pin.version) == (name, version)
            if same_release and same_file and "url" not in pin.details:
                return pin
        if usable:
            return self._locked("wheel", name, version, package["wheels"][usable[0][2]])
        return self._locked("sdist", name, version, package["sdist"])

    def _ranks_of(self, filename: str) -> list[int]:
        return [self._ranks[tag] for tag in parse_wheel_filename(filename)[3] if tag in self._ranks]

    def _locked(self, kind: str, name: str, version: str, file: Mapping[str, Any]) -> LockedFile:
        filename = filename_of(file["url"])
        size, sha256 = file.get("size"), file.get("hashes", {}).get("sha256")
        if not (size and sha256):  # Not every index lists them.
            copy = self._context.store.scratch() / filename
            try:
                self._client.save(project_files(self._client, self._index, name)[filename], copy)
            except TransferError as error:
                fix = server_fix(str(error), _INDEX_VARIABLE) or (
                    f"the index lists a file that it lacks. Pin another version of {name}, or "
                    f"set {_INDEX_VARIABLE} to another index."
                )
                raise UserError(f"cannot download {filename}: {error}", fix) from error
            size, sha256 = copy.stat().st_size, sha256 or sha256_of(copy)
            copy.unlink()
        return LockedFile(kind, name, version, f"{name}/{filename}", size, sha256)


def _tag_ranks(python: str, glibc_minor: int) -> dict[tags.Tag, int]:
    platforms = []
    for minor in range(glibc_minor, 4, -1):
        platforms.append(f"manylinux_2_{minor}_x86_64")
        if minor in _OLD_PLATFORM_NAMES:
            platforms.append(f"{_OLD_PLATFORM_NAMES[minor]}_x86_64")
    platforms.append("linux_x86_64")
    version, interpreter = Version(python).release, "cp" + python.replace(".", "")
    ordered = [
        *tags.cpython_tags(version, [interpreter], platforms),
        *tags.compatible_tags(version, interpreter, platforms),
    ]
    return {tag: rank for rank, tag in enumerate(ordered)}
