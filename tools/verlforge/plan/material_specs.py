"""What goes into an image, for its bill of materials and its provenance."""

from dataclasses import dataclass
from pathlib import Path

from verlforge.core.lockfile import LockedFile


@dataclass(frozen=True)
class PatchText:
    file: str
    text: str


@dataclass(frozen=True)
class BuiltPackage:
    name: str
    version: str
    sources: list[LockedFile]
    patches: list[PatchText]
    properties: dict[str, str]


@dataclass(frozen=True)
class BaseMaterials:
    repository: str
    digest: str
    provides: dict[str, str]
    """The versions of the base image's Python packages that the stack keeps."""


@dataclass(frozen=True)
class Materials:
    """Everything that goes into an image."""

    name: str
    properties: dict[str, str]
    distribution: str
    files: list[LockedFile]
    built: list[BuiltPackage]
    base: BaseMaterials | None


@dataclass(frozen=True)
class SbomSpec:
    materials: Materials
    digest: Path
    outputs: dict[str, Path]
    """What the build of each package in `materials.built` produced, by package name."""
    output: Path
