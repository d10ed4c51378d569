"""What Bazel tells the actions of the preflight."""

from dataclasses import dataclass
from pathlib import Path

from verlforge.plan.native_specs import Build


@dataclass(frozen=True)
class SourceCheckSpec:
    build: Build
    output: Path
    """Gets the wheel's requirements as a JSON list, which is empty if they are unknown."""


@dataclass(frozen=True)
class LockedVersions:
    """What one package's requirements are compared with. All names are canonical."""

    python: str
    versions: dict[str, str]
    ignored: list[str]
    """The packages for which the stack sets aside whatever is required."""
    strict: list[str]
    """The packages whose wrong version is an error, and not only a warning."""


@dataclass(frozen=True)
class RequirementsCheckSpec:
    origin: str
    requirements: Path
    locked: LockedVersions
    output: Path
