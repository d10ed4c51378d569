"""What Bazel tells the actions of a build that has `build.pass_through`."""

from dataclasses import dataclass
from pathlib import Path

from verlforge.plan.native_specs import Build, BuildSpec, Source
from verlforge.plan.preflight_specs import SourceCheckSpec


@dataclass(frozen=True)
class Patterns:
    texts: list[str]
    must_match: bool
    """A checkout may lack files that the pinned source has."""


@dataclass(frozen=True)
class SplitSpec:
    root: Path
    source: Source
    patterns: Patterns
    skeleton: Path
    """Gets all of /build, with a stand-in for each matching file."""
    compiled: Path
    python: Path
    """These two get the real files: those for compilers, and those for the wheel."""


@dataclass(frozen=True)
class RecordSkeletonSpec:
    build: Build
    """Here and in `BuildPartsSpec`, its source has only an origin."""
    skeleton: Path
    output: Path
    bytecode: Path
    """Gets what the root's Python compiled of its own packages."""


@dataclass(frozen=True)
class FillBundlesSpec:
    origin: str
    recording: Path
    compiled: Path
    bundles: list[Path]


@dataclass(frozen=True)
class BuildPartsSpec(BuildSpec):
    parts: list[Path]
    """Outputs of the split. Each is unpacked over those before it."""
    bytecode: Path | None = None


@dataclass(frozen=True)
class FillWheelSpec:
    origin: str
    draft: Path
    """The folder of the wheel that has stand-ins."""
    python: Path
    output: Path


@dataclass(frozen=True)
class PatternsCheckSpec(SourceCheckSpec):
    patterns: Patterns | None = None
