"""The tables of a pyproject.toml that say what a project requires."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from packaging.requirements import Requirement
from packaging.utils import InvalidName, canonicalize_name
from pydantic import ConfigDict, field_validator

from verlforge.config.requirements import entries, files
from verlforge.config.requirements.model import Requirements
from verlforge.config.requirements.toml_file import Table, TomlFile
from verlforge.core.errors import UserError

NAME = "pyproject.toml"


class ProjectTable(Table):
    name: str
    version: str | None = None
    requires_python: str | None = None
    dynamic: list[str] = []
    dependencies: list[str] = []
    optional_dependencies: dict[str, list[str]] = {}


class IncludeGroup(Table):
    include_group: str


class FileList(Table):
    file: str | list[str] = []


class SetuptoolsDynamic(Table):
    dependencies: FileList | None = None
    optional_dependencies: dict[str, FileList] = {}


class Setuptools(Table):
    dynamic: SetuptoolsDynamic = SetuptoolsDynamic()


class Source(Table):
    model_config = ConfigDict(extra="allow")

    git: str | None = None
    rev: str | None = None
    tag: str | None = None
    branch: str | None = None
    subdirectory: str | None = None
    url: str | None = None
    path: str | None = None
    workspace: bool = False
    index: str | None = None
    editable: bool | None = None
    package: bool | None = None
    marker: str | None = None
    extra: str | None = None
    group: str | None = None


class UvIndex(Table):
    url: str
    name: str | None = None
    explicit: bool = False


class UvWorkspace(Table):
    members: list[str] = []
    exclude: list[str] = []


class Conflict(Table):
    package: str | None = None
    extra: str | None = None
    group: str | None = None


class StatedMetadata(Table):
    name: str
    requires_dist: list[str] = []


class Uv(Table):
    model_config = ConfigDict(extra="allow")

    sources: dict[str, list[Source]] = {}
    no_sources: bool = False
    index: list[UvIndex] = []
    index_url: str | None = None
    extra_index_url: list[str] = []
    workspace: UvWorkspace | None = None
    package: bool | None = None
    dev_dependencies: list[str] = []
    constraint_dependencies: list[str] = []
    override_dependencies: list[str | dict[str, Any]] = []
    exclude_dependencies: list[str | dict[str, Any]] = []
    dependency_metadata: list[StatedMetadata] = []
    conflicts: list[list[Conflict]] = []

    @field_validator("sources", mode="before")
    @classmethod
    def _as_lists(cls, sources: Any) -> Any:
        if not isinstance(sources, dict):
            return sources
        return {name: each if isinstance(each, list) else [each] for name, each in sources.items()}


class Tool(Table):
    uv: Uv = Uv()
    setuptools: Setuptools = Setuptools()
    poetry: dict[str, Any] | None = None


class BuildSystem(Table):
    requires: list[str] = []


class Tables(Table):
    project: ProjectTable | None = None
    dependency_groups: dict[str, list[str | IncludeGroup]] = {}
    build_system: BuildSystem = BuildSystem()
    tool: Tool = Tool()


class PyprojectFile:
    def __init__(self, text: str, name: str, folder: Path = Path()) -> None:
        self.folder = folder
        self.toml = TomlFile(text, name)
        self.tables = self.toml.as_model(Tables, "correct it, or remove it if it is not needed.")
        self.uv = self.tables.tool.uv

    @classmethod
    def of(cls, folder: Path, origin: str) -> "PyprojectFile":
        return cls(files.read_text(folder / NAME, origin), str(folder / NAME), folder)

    @classmethod
    def of_project(cls, folder: Path, origin: str) -> "PyprojectFile":
        """Reads the file of a project that is to be built."""
        if not files.exists(folder / NAME):
            raise UserError(
                f"{origin}: there is no {folder / NAME}.",
                "correct the path. If the project has only a setup.py, add a pyproject.toml "
                f"with {_PROJECT_TABLE}",
            )
        file = cls.of(folder, origin)
        if not file.name:
            raise file.no_project_table()
        return file

    @property
    def name(self) -> str | None:
        if not self.tables.project:
            return None
        try:
            return canonicalize_name(self.tables.project.name, validate=True)
        except InvalidName:
            raise UserError(
                f"{self.toml.origin('project', 'name')}: this is not a valid name for a project.",
                "use only letters, digits, '-', '_' and '.'.",
            ) from None

    def no_project_table(self) -> UserError:
        return UserError(
            f"{self.toml.name}:1: there is no [project] table, so only a build could tell the "
            "project's name and dependencies.",
            f"add {_PROJECT_TABLE}{self.poetry_hint()}",
        )

    def poetry_hint(self) -> str:
        if self.tables.tool.poetry is None:
            return ""
        return " For the dependencies alone, name the output of `poetry export` instead."


_PROJECT_TABLE = (
    'a [project] table that has name = "NAME", version = "1.0" and dependencies = ["PACKAGE", ...].'
)


def local_path(location: str, origin: str) -> Path | None:
    """Returns the path that a location gives, or None if it is a URL on the network."""
    # PDM and Hatch have a spelling each for the project's own folder.
    text = re.sub(r"^(file:/*)?(\$\{PROJECT_ROOT\}|\{root(:uri)?\})", "file:.", location)
    if text.startswith("file:"):
        text = unquote(re.sub(r"^file:(//)?|#egg=[^&]*$", "", text))
    elif re.match(r"[\w+]{2,}:|git\+", text):
        return None
    entries.refuse_variables(text, origin)
    if entries.ARCHIVE.search(text):
        raise entries.local_archive(text, origin)
    if text.startswith("/"):
        raise UserError(
            f"{origin}: {entries.shown(text)} is a path that only one machine has.",
            "give a relative path inside the workspace. If `pip freeze` wrote the line, replace "
            "it with NAME==VERSION, as `pip list --format=freeze` prints it.",
        )
    return Path(text)


def project_at(folder: Path, requirement: Requirement | None, origin: str) -> Requirements:
    """Returns the requirement on the project in a folder, whose name it must have."""
    folder = files.inside(folder, origin)
    name = PyprojectFile.of_project(folder, origin).name
    if requirement and requirement.name != name:
        raise UserError(
            f"{origin}: the project in {folder} is named {name}, not {requirement.name}.",
            "correct the name or the path.",
        )
    return entries.local(requirement or Requirement(str(name)), folder, origin)
