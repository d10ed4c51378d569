"""The recipe: how one native package is built."""

from __future__ import annotations

from typing import Annotated, Self

from packaging.utils import canonicalize_name
from pydantic import AfterValidator, Field, model_validator

from verlforge.config.fields import (
    CondaRequest,
    DebRequest,
    FolderFile,
    Gigabytes,
    GitUrl,
    ImagePath,
    Name,
    PythonRequirement,
    Revision,
    Url,
    Variable,
    Vendor,
    matching,
)
from verlforge.config.ignore_patterns import checked_pattern
from verlforge.config.includes import Includer, NotIncludable
from verlforge.config.yaml_file import Model, merged

_RELEASE = r"[A-Za-z0-9][\w.-]*==[\w.!+]+"
Release = Annotated[str, matching(_RELEASE, "NAME==VERSION")]
_Download = Annotated[
    str, matching(rf"{_RELEASE}|https?://[^/@\s]+/\S*[^/\s]", "NAME==VERSION or a file's URL")
]


class Source(Model):
    sdist: Release | None = None
    """A source release on PyPI. The lock pins its hash."""
    folder: FolderFile | None = None
    """Instead, a Python project of your own inside the package's folder."""
    git: GitUrl | None = None
    """Instead, a repository with its submodules, at `revision`. The lock pins the full commit."""
    revision: Revision | None = None
    root_folder: ImagePath | None = None
    """Instead, a project that one of `build.debs` brings."""
    project: Release | None = None
    """The name and version of what is built, for all but an sdist."""

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if sum(map(bool, (self.sdist, self.folder, self.git, self.root_folder))) != 1:
            raise ValueError("give one of `sdist`, `git`, `folder` and `root_folder`")
        if bool(self.sdist) == bool(self.project):
            raise ValueError("give `project` as NAME==VERSION, except beside `sdist`")
        if bool(self.git) != bool(self.revision):
            raise ValueError("`git` and `revision` go together")
        return self

    @property
    def name(self) -> str:
        return canonicalize_name(str(self.sdist or self.project).partition("==")[0])

    @property
    def version(self) -> str:
        return str(self.sdist or self.project).partition("==")[2]


class ExtraSource(Model):
    """What a build would otherwise clone or download."""

    git: GitUrl | None = None
    revision: Revision | None = None
    url: Url | None = None
    """Instead, an archive with one top folder."""

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if bool(self.git) == bool(self.url) or bool(self.git) != bool(self.revision):
            raise ValueError("give either `git` and `revision`, or `url`")
        return self


class Edit(Model):
    file: FolderFile
    old: str = Field(min_length=1)
    """This text must occur exactly once in the file."""
    new: str


class Build(Model):
    debs: list[DebRequest] = []
    """These are added to the root's essential packages, g++, make and patch."""
    conda: list[CondaRequest] = []
    """These are added to the root's Python and pip, at the image's versions."""
    wheels: list[PythonRequirement] = []
    """The build back end and whatever it imports."""
    env: dict[Variable, str] = {}
    files: list[FolderFile] = []
    """Files of the package's folder that the build finds in /build/files."""
    downloads: list[_Download] = []
    """Wheels from PyPI and files by URL that the build finds in /build/files."""
    sources: dict[Name, ExtraSource] = {}
    """Each is unpacked at /build/sources/NAME."""
    prepare: list[str] = []
    """Shell commands run in the patched source, before the wheel is built."""
    install: list[str] = []
    """Shell commands that build a package that is not a wheel, and install it under $DESTDIR."""
    shards: int = Field(default=0, ge=0, le=4096)
    """Compile in this many cached actions. With 0 the build compiles in place."""
    record_jobs: int = Field(default=1, ge=1, le=16)
    """The cores on which a sharded build is recorded and replayed."""
    unsharded: list[str] = []
    """Patterns of source files to compile in place, because the build runs the result."""
    pass_through: list[Annotated[str, AfterValidator(checked_pattern)]] = []
    """Patterns of the files that the build only hands to a compiler or copies into the wheel."""
    memory_gb: Gigabytes = 1.0
    """What one compiler run needs. Bazel starts no more of them than fit."""


class Settings(Model):
    patches: list[FolderFile] = []
    """The patches are applied in order with `patch -p1` and no fuzz."""
    edits: list[Edit] = []
    """Replacements of text, made after the patches."""
    requires: list[PythonRequirement] | None = None
    """What the wheel needs at run time, if the sdist's PKG-INFO is wrong about that."""
    requires_file: FolderFile | None = None
    """The same, as a requirements file inside the source."""
    build: Build = Build()
    image_env: dict[Variable, str] = {}
    """These variables are set in every image that has the package."""
    source_in_image: ImagePath | None = None
    """A folder of the image that gets the patched source."""


class Recipe(Settings, Includer):
    source: Source
    source_patches: list[FolderFile] = []
    """Patches for this `source` only. They come first. A fork or a checkout lacks them."""
    vendors: dict[Vendor, Settings] = {}
    """Settings for one vendor. Lists are appended and mappings updated."""

    def for_vendor(self, vendor: Vendor) -> Recipe:
        special = self.vendors.get(vendor, Settings()).model_dump(exclude_unset=True)
        whole = Recipe.model_validate(merged(self.model_dump(exclude={"vendors"}), special))
        return whole.model_copy(update={"patches": [*self.source_patches, *whole.patches]})

    def for_another_source(self) -> Recipe:
        patches = [name for name in self.patches if name not in self.source_patches]
        return self.model_copy(update={"patches": patches, "source_patches": []})


class IncludedRecipe(Recipe):
    source: NotIncludable = None
