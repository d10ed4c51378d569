"""What goes into an image, for its bill of materials and its provenance."""

from dataclasses import dataclass
from pathlib import Path

from verlforge.core.lockfile import LockedFile
from verlforge.plan.image_specs import ImageFiles


@dataclass(frozen=True)
class HashedFile:
    file: str
    """Its path in the workspace."""
    sha256: str


@dataclass(frozen=True)
class PatchText(HashedFile):
    """A patch, or one of a recipe's `edits` with the hash of the recipe."""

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
    """What the planner knows of an image."""

    name: str
    source_set: str
    stack: HashedFile
    lock: HashedFile
    properties: dict[str, str]
    distribution: str
    files: list[LockedFile]
    built: list[BuiltPackage]
    base: BaseMaterials | None


@dataclass(frozen=True)
class BuildOutput:
    sha256: str
    wheel: str
    """The wheel's file name. It is empty for an archive of files."""


@dataclass(frozen=True)
class HashedMaterials:
    materials: Materials
    outputs: dict[str, BuildOutput]
    """What the build of each package in `materials.built` produced, by package name."""


@dataclass(frozen=True)
class MaterialsSpec:
    materials: Materials
    outputs: dict[str, Path]
    output: Path


@dataclass(frozen=True)
class SbomSpec:
    image: ImageFiles
    materials: Path
    """It holds HashedMaterials."""
    output: Path


@dataclass(frozen=True)
class ProvenanceSpec:
    digest: Path
    materials: Path
    git_state: Path
    """Its JSON has the folder of the `workspace`."""
    output: Path
