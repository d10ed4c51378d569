"""Resolves PyPI's packages with uv."""

from __future__ import annotations

import os
import re
import sys
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging import tags
from packaging.utils import parse_wheel_filename
from packaging.version import Version
from uv import find_uv_bin

from verlforge import process
from verlforge.errors import UserError
from verlforge.fetch.simple_index import filename_of, project_files
from verlforge.fetch.transfer import Client, TransferError
from verlforge.files import sha256_of
from verlforge.lockfile import LockedFile
from verlforge.resolve.supplied import Supplied
from verlforge.resolve.workbench import Workbench
from verlforge.unpack.python_layout import PythonLayout

_NEWEST_GLIBC_KNOWN_TO_UV = 40
_OLD_PLATFORM_NAMES = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}


@dataclass(frozen=True)
class WheelRequest:
    origin: str
    requirements: Sequence[str]
    supplied: Sequence[Supplied] = ()
    constraints: Sequence[str] = ()
    overrides: Sequence[str] = ()
    exclude: Sequence[str] = ()
    without_requirements: Sequence[str] = ()
    preferred: Sequence[LockedFile] = ()
    allow_sdists: bool = True


class WheelResolver:
    def __init__(self, bench: Workbench, layout: PythonLayout, glibc: str) -> None:
        self._bench = bench
        self._client = Client(bench.settings.ca_bundle)
        self._index = bench.settings.pypi_indexes[0]
        self._python = layout.version
        self._glibc_minor = min(Version(glibc).minor, _NEWEST_GLIBC_KNOWN_TO_UV)
        self._ranks = _tag_ranks(layout.version, self._glibc_minor)

    def resolve(self, request: WheelRequest) -> list[LockedFile]:
        """A package with no wheel for the image's Python comes back as an sdist."""
        work = self._bench.store.scratch()
        stand_ins = [supplied.as_requirement(work) for supplied in request.supplied]
        inputs = {
            "in.txt": [*request.requirements, *stand_ins],
            "constraints.txt": request.constraints,
            "overrides.txt": request.overrides,
            "excludes.txt": request.exclude,
            "uv.toml": [
                f'[[dependency-metadata]]\nname = "{name}"' for name in request.without_requirements
            ],
            # uv prefers the versions that its output file already has.
            "pins.txt": [f"{file.name}=={file.version}" for file in request.preferred],
        }
        for name, lines in inputs.items():
            (work / name).write_text("".join(f"{line}\n" for line in lines))
        limits = [f"--{name}={name}.txt" for name in ("constraints", "overrides", "excludes")]
        limits += [] if request.allow_sdists else ["--only-binary=:all:"]
        self._uv(work, request, "in.txt", "--output-file=pins.txt", *limits)
        self._uv(work, request, "pins.txt", "--output-file=pylock.toml", "--no-deps")
        packages = tomllib.loads((work / "pylock.toml").read_text()).get("packages", [])
        return [self._file(p, request.preferred) for p in packages if "archive" not in p]

    def sdist(self, name: str, version: str, origin: str) -> LockedFile:
        try:
            files = project_files(self._client, self._index, name)
        except TransferError as error:
            raise UserError(
                f"{origin}: cannot look up {name}: {error}", "check the name."
            ) from error
        for filename, url in sorted(files.items()):
            if filename.endswith((f"-{version}.tar.gz", f"-{version}.zip")):
                return self._locked("sdist", name, version, {"url": url})
        raise UserError(
            f"{origin}: the index has no sdist of {name} {version}.", "correct `source.sdist`."
        )

    def _uv(self, work: Path, request: WheelRequest, *arguments: str) -> None:
        settings = self._bench.settings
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
            f"--python={Path(sys.executable).resolve()}",
            f"--python-version={self._python}",
            f"--python-platform=x86_64-manylinux_2_{self._glibc_minor}",
        ]
        command = [find_uv_bin(), "pip", "compile", *options, *arguments]
        result = process.run(command, env=env, cwd=work)
        words = set(re.findall(r"[\w-]+", result.stderr))
        fixed = ", ".join(f"{s.name} {s.version}" for s in request.supplied if s.name in words)
        result.check(
            f"{request.origin}: uv cannot satisfy the Python requirements",
            "loosen one of the requirements above, or set it aside under `overrides`."
            + f" Versions fixed by `conda` or `native`, to be changed there: {fixed}."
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
            if (pin.name, pin.version) == (name, version) and same_file:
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
            copy = self._bench.store.scratch() / filename
            try:
                self._client.save(project_files(self._client, self._index, name)[filename], copy)
            except TransferError as error:
                raise UserError(f"cannot fetch {filename}: {error}", "lock again.") from error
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
