"""The package file: how one native package is built."""

from __future__ import annotations

from typing import Annotated, Any, Self

from packaging.utils import canonicalize_name
from pydantic import Field, model_validator

from verlforge.stack.fields import (
    CondaRequest,
    DebRequest,
    FolderFile,
    ImagePath,
    PythonRequirement,
    Variable,
    Vendor,
    matching,
)
from verlforge.stack.yaml_file import Format, Model

Release = Annotated[str, matching(r"[A-Za-z0-9][\w.-]*==[\w.!+]+", "NAME==VERSION")]


class Source(Model):
    sdist: Release | None = None
    """A source release on PyPI. The lock pins its hash."""
    folder: FolderFile | None = None
    """Instead, a Python project of your own inside the package's folder."""
    project: Release | None = None
    """The name and version of the project in `folder`."""

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if bool(self.sdist) == bool(self.folder) or bool(self.folder) != bool(self.project):
            raise ValueError("give either `sdist`, or `folder` and `project`")
        return self

    @property
    def name(self) -> str:
        return canonicalize_name(str(self.sdist or self.project).partition("==")[0])

    @property
    def version(self) -> str:
        return str(self.sdist or self.project).partition("==")[2]


class Build(Model):
    debs: list[DebRequest] = []
    """Added to the root's essential packages, g++, make and patch."""
    conda: list[CondaRequest] = []
    """Added to the root's Python and pip, at the image's versions."""
    wheels: list[PythonRequirement] = []
    """The build back end and whatever it imports."""
    env: dict[Variable, str] = {}
    files: list[FolderFile] = []
    """Files of the package's folder that the build finds in /build/files."""
    downloads: list[Release] = []
    """Wheels from PyPI that the build finds in /build/files, not installed."""
    prepare: list[str] = []
    """Shell commands run in the patched source, before the wheel is built."""
    shards: int = Field(default=0, ge=0, le=4096)
    """Compile in this many cached actions. With 0 the build compiles in place."""
    unsharded: list[str] = []
    """Patterns of source files to compile in place, because the build runs what they become."""
    memory_gb: float = Field(default=1.0, gt=0)
    """What one compiler run needs. Bazel starts no more of them than fit."""


class Settings(Model):
    patches: list[FolderFile] = []
    """Applied in order with `patch -p1` and no fuzz."""
    requires: list[PythonRequirement] | None = None
    """What the wheel needs at run time, where the sdist's PKG-INFO does not say it rightly."""
    requires_file: FolderFile | None = None
    """The same, as a requirements file inside the source."""
    build: Build = Build()
    image_env: dict[Variable, str] = {}
    """Set in every image that has the package."""
    source_in_image: ImagePath | None = None
    """A folder of the image that gets the patched source."""


class Recipe(Settings):
    format: Format
    source: Source
    vendors: dict[Vendor, Settings] = {}
    """Settings for one vendor. Lists are appended and mappings updated."""

    def for_vendor(self, vendor: Vendor) -> Recipe:
        special = self.vendors.get(vendor, Settings()).model_dump(exclude_unset=True)
        return Recipe.model_validate(_merged(self.model_dump(exclude={"vendors"}), special))


def _merged(common: Any, special: Any) -> Any:
    if isinstance(common, dict):
        return common | {key: _merged(common.get(key), value) for key, value in special.items()}
    return common + special if isinstance(common, list) else special
