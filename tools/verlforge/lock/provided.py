"""Describes to uv the Python packages that do not come as wheels from the index."""

from __future__ import annotations

import email
import posixpath
import re
import tomllib
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from verlforge.archive.entry import MalformedPackageError
from verlforge.archive.limits import whole_content, whole_member
from verlforge.archive.package import package_entries, reading, source_entries
from verlforge.archive.python_layout import PythonLayout
from verlforge.config.recipe import Recipe
from verlforge.config.requirements.pyproject import dependencies_of
from verlforge.core.errors import UserError
from verlforge.core.lockfile import LockedFile

_DEFAULT_BACK_END = ["setuptools", "wheel"]


@dataclass(frozen=True)
class Provided:
    """A distribution that conda, a base image, a URL or a native build provides."""

    name: str
    version: str
    requires: Sequence[str]
    extras: Sequence[str] = ()
    holder: str = ""
    """What fixes its version, in words that tell the user where to change it."""
    file: LockedFile | None = None

    def held(self) -> str:
        return f"{self.name} is held at {self.version} by {self.holder}."

    @classmethod
    def stated(cls, name: str, version: str, requires: Sequence[str]) -> Provided:
        """Its extras are those that the markers of its requirements name."""
        extras = re.findall(r"""extra\s*==\s*["']([^"']+)""", "\n".join(requires))
        return cls(canonicalize_name(name), version, requires, sorted(set(extras)))

    @classmethod
    def from_metadata(cls, text: str) -> Provided:
        fields = email.message_from_string(text)
        requires, extras = fields.get_all("Requires-Dist", []), fields.get_all("Provides-Extra", [])
        return cls(canonicalize_name(str(fields["Name"])), str(fields["Version"]), requires, extras)

    @classmethod
    def from_wheel(cls, wheel: Path) -> Provided:
        with reading(wheel), zipfile.ZipFile(wheel) as archive:
            names = [n for n in archive.namelist() if re.fullmatch(r"[^/]+-info/METADATA", n)]
            if not names:
                raise MalformedPackageError("it has no METADATA")
            return cls.from_metadata(whole_member(archive, names[0]).decode(errors="replace"))

    def as_requirement(self, folder: Path) -> str:
        """Writes a wheel with only this metadata, and returns a requirement that fixes uv to it."""
        stem = f"{self.name.replace('-', '_')}-{self.version}"
        lines = ["Metadata-Version: 2.1", f"Name: {self.name}", f"Version: {self.version}"]
        lines += [f"Provides-Extra: {extra}" for extra in self.extras]
        lines += [f"Requires-Dist: {requirement}" for requirement in self.requires]
        with zipfile.ZipFile(wheel := folder / f"{stem}-py3-none-any.whl", "w") as archive:
            archive.writestr(f"{stem}.dist-info/METADATA", "\n".join(lines) + "\n")
            archive.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n")
            archive.writestr(f"{stem}.dist-info/RECORD", "")
        return f"{self.name} @ {wheel.as_uri()}"


def provided_by_conda(package: Path, layout: PythonLayout) -> list[Provided]:
    metadata = (
        re.escape(layout.site_packages) + r"/[^/]+\.(dist-info/METADATA|egg-info(/PKG-INFO)?)"
    )
    with reading(package):
        return [
            Provided.from_metadata(whole_content(entry).decode(errors="replace"))
            for entry in package_entries(package, layout)
            if entry.size and re.fullmatch(metadata, entry.path)
        ]


def provided_by_recipe(recipe: Recipe, archive: Path, origin: str) -> Provided:
    texts, name, version = _texts(archive), recipe.source.name, recipe.source.version
    if recipe.requires is not None or recipe.requires_file:
        listed = _requirements(texts, recipe.requires_file, origin) if recipe.requires_file else ()
        return Provided(name, version, [*(recipe.requires or []), *listed])
    if recipe.source.sdist:
        published = Provided.from_metadata(texts.get("PKG-INFO", ""))
        return Provided(name, version, published.requires, published.extras)
    if (stated := dependencies_of(texts.get("pyproject.toml", ""), origin)) is None:
        raise UserError(
            f"{origin}: only running the build would tell what {name} needs at run time.",
            "list that under `requires` (`[]` for nothing), or name a `requires_file`.",
        )
    return Provided.stated(name, version, stated)


def requirements_in_folder(source: Path, name: str, origin: str) -> list[str]:
    texts = {
        str(file.relative_to(source)): file.read_text("utf-8-sig", "replace")
        for file in source.rglob("*.txt")
        if file.is_file()
    }
    return list(_requirements(texts, name, origin))


def build_requirements(sdist: Path) -> list[str]:
    project = _pyproject(_texts(sdist), sdist)
    return list(project.get("build-system", {}).get("requires", _DEFAULT_BACK_END))


def _pyproject(texts: dict[str, str], source: Path) -> dict[str, Any]:
    with reading(source):
        try:
            return tomllib.loads(texts.get("pyproject.toml", ""))
        except tomllib.TOMLDecodeError as error:
            raise MalformedPackageError(f"pyproject.toml: {error}") from error


def _texts(sdist: Path) -> dict[str, str]:
    with reading(sdist):
        return {
            entry.path.removeprefix("./"): whole_content(entry).decode(errors="replace")
            for entry in source_entries(sdist, ".")
            if entry.path.endswith(("PKG-INFO", "pyproject.toml", ".txt"))
        }


def _requirements(texts: dict[str, str], name: str, origin: str) -> Iterator[str]:
    if name not in texts:
        raise UserError(
            f"{origin}: the source has no {name}.",
            "set `requires_file` to a .txt file's path inside the source.",
        )
    for line in texts[name].splitlines():
        line = re.sub(r"(^|\s)#.*", "", line).strip()  # noqa: PLW2901
        if line.startswith("-r "):
            included = posixpath.normpath(posixpath.join(posixpath.dirname(name), line[3:].strip()))
            # This file is emptied, so that files that include each other do not loop forever.
            yield from _requirements(texts | {name: ""}, included, origin)
        elif line and not line.startswith("-"):
            yield line
