"""What a requirements file of any kind asks for."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import Requirement

from verlforge.core.errors import UserError


@dataclass(frozen=True)
class Line:
    text: str
    """A normalised PEP 508 requirement, or the URL of an index."""
    origin: str
    """Where the user wrote it, as FILE:LINE."""


@dataclass(frozen=True)
class LocalProject:
    folder: Path
    """Normalised, and relative to the working directory."""
    origin: str


@dataclass(frozen=True)
class Requirements:
    """All names are canonical. Markers are already decided, so only `extra == "x"` can remain."""

    wheels: list[Line] = field(default_factory=list)
    """Each may have the URL of a wheel, or `git+URL[@REF][#subdirectory=FOLDER]`."""
    constraints: list[Line] = field(default_factory=list)
    overrides: list[Line] = field(default_factory=list)
    exclude: list[str] = field(default_factory=list)
    without_requirements: list[str] = field(default_factory=list)
    hashes: dict[str, list[str]] = field(default_factory=dict)
    """For some packages, the only SHA-256 hashes that their file may have."""
    projects: list[LocalProject] = field(default_factory=list)
    """Each is also in `wheels`, by its name."""
    indexes: list[Line] = field(default_factory=list)
    """The indexes other than PyPI that the file names, without credentials or a final slash."""
    index_of: dict[str, Line] = field(default_factory=dict)
    """For the packages that the file assigns to one of `indexes`, that index."""

    def __add__(self, other: "Requirements") -> "Requirements":
        return combined([self, other])


def combined(parts: Iterable[Requirements]) -> Requirements:
    """Returns what all the parts ask for. Of entries that repeat, the first is kept."""
    parts = list(parts)
    projects: dict[Path, LocalProject] = {}
    index_of: dict[str, Line] = {}
    for part in parts:
        for project in part.projects:
            projects.setdefault(project.folder, project)
        for name, index in part.index_of.items():
            if (first := index_of.setdefault(name, index)).text != index.text:
                raise UserError(
                    f"{index.origin}: {name} is to come from {index.text}, but {first.origin} "
                    f"takes it from {first.text}.",
                    "choose files, extras and groups that take it from one index.",
                )
    return Requirements(
        wheels=_unique(line for part in parts for line in part.wheels),
        constraints=_unique(line for part in parts for line in part.constraints),
        overrides=_unique(line for part in parts for line in part.overrides),
        exclude=sorted({name for part in parts for name in part.exclude}),
        without_requirements=sorted({name for part in parts for name in part.without_requirements}),
        hashes=_common_hashes(parts),
        projects=list(projects.values()),
        indexes=_unique(line for part in parts for line in part.indexes),
        index_of=index_of,
    )


def _unique(lines: Iterable[Line]) -> list[Line]:
    first: dict[str, Line] = {}
    for line in lines:
        first.setdefault(line.text, line)
    return list(first.values())


def _common_hashes(parts: list[Requirements]) -> dict[str, list[str]]:
    """As with pip, a file must be allowed by every list of hashes that its package has."""
    common: dict[str, list[str]] = {}
    for part in parts:
        for name, hashes in part.hashes.items():
            common[name] = sorted(set(hashes).intersection(common.get(name, hashes)))
            if not common[name]:
                raise _no_common_hash(name, parts)
    return common


def _no_common_hash(name: str, parts: list[Requirements]) -> UserError:
    origins = [
        line.origin
        for part in parts
        for line in [*part.wheels, *part.constraints]
        if name in part.hashes and Requirement(line.text).name == name
    ]
    return UserError(
        f"{' and '.join(origins)}: the lists of hashes for {name} have no hash in common.",
        f"pin the same version of {name} in each place, or list it only once.",
    )
