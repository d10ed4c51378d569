"""What Bazel tells the actions that build native packages. Paths start at its execution root."""

from dataclasses import dataclass
from pathlib import Path

from verlforge.archive.python_layout import PythonLayout
from verlforge.sandbox.base_image import BaseImage


@dataclass(frozen=True)
class Package:
    path: Path
    sha256: str


@dataclass(frozen=True)
class Root:
    """The content of a root file. All builds in one root share that file."""

    packages: list[Package]
    base: BaseImage | None
    python: PythonLayout


@dataclass(frozen=True)
class Patch:
    name: str
    """The patch's path in the workspace."""
    path: Path


@dataclass(frozen=True)
class Edit:
    file: str
    old: str
    new: str


@dataclass(frozen=True)
class Source:
    origin: str
    """The file that errors tell the user to edit."""
    archives: dict[str, Path]
    copies: dict[str, Path]
    """The keys here and in `archives` are paths below /build."""
    patches: list[Patch]
    edits: list[Edit]
    root_folder: str


@dataclass(frozen=True)
class Build:
    root: Path
    source: Source
    env: dict[str, str]
    prepare: list[str]
    install: list[str]
    record_jobs: int
    unsharded: list[str]


@dataclass(frozen=True)
class RecordSpec:
    build: Build
    bundles: list[Path]


@dataclass(frozen=True)
class ShardSpec:
    root: Path
    origin: str
    bundle: Path
    output: Path


@dataclass(frozen=True)
class BuildSpec:
    build: Build
    objects: list[Path]
    """The outputs of the shards. If there are none, the build compiles in place."""
    output: Path


@dataclass(frozen=True)
class SourceSpec:
    root: Path
    source: Source
    folder: str
    output: Path


@dataclass(frozen=True)
class DebugSpec:
    """The spec of the `patch` and `shell` commands."""

    build: Build
    vendor: str
    in_main_workspace: bool
    stack_file: str = ""
    """The stack that the build is for, if it is the main workspace's."""
