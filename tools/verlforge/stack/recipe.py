"""The package file: how one native package is built."""

from __future__ import annotations

from typing import Annotated, Any

from packaging.utils import canonicalize_name
from pydantic import Field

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


class Source(Model):
    sdist: Annotated[str, matching(r"[A-Za-z0-9][\w.-]*==[\w.!+]+", "NAME==VERSION")]
    """A source release on PyPI. The lock pins its hash."""

    @property
    def name(self) -> str:
        return canonicalize_name(self.sdist.partition("==")[0])

    @property
    def version(self) -> str:
        return self.sdist.partition("==")[2]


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
    prepare: list[str] = []
    """Shell commands run in the patched source, before the wheel is built."""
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
