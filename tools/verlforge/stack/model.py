"""The stack file: what goes into one image."""

from __future__ import annotations

import re
from typing import Annotated, Self

from pydantic import ConfigDict, Field, model_validator

from verlforge.stack.fields import (
    CondaRequest,
    DebRequest,
    ImagePath,
    Name,
    PythonRequirement,
    Variable,
    Vendor,
    matching,
)
from verlforge.stack.yaml_file import Format, Model

_ARCHITECTURES = {"rocm": (r"gfx\d{2,3}[0-9a-f]", "gfx942"), "cuda": (r"sm_\d{2,3}[af]?", "sm_90")}


class Apt(Model):
    suites: list[Annotated[str, matching("[a-z][a-z-]*", "a Debian suite")]] = Field(min_length=1)
    """Debian suites. apt's own priorities apply: experimental is used only where it must be."""
    components: list[Name] = Field(["main"], min_length=1)


class PruneRule(Model):
    package: str
    """The packages that the rule applies to, as a shell pattern."""
    paths: list[ImagePath] = []
    """Shell patterns of paths to leave out. A folder goes with all that is in it."""
    other_architectures_in: list[ImagePath] = []
    """Patterns of folders from which files named for another GPU architecture are left out."""

    @model_validator(mode="after")
    def _removes_something(self) -> Self:
        if not (self.paths or self.other_architectures_in):
            raise ValueError("give `paths` or `other_architectures_in`")
        return self


class Variant(Model):
    """The keys that do not decide what is locked."""

    format: Format
    extends: Name | None = None
    """A stack whose lock and other keys this one shares."""
    description: str = ""
    """Becomes the image's description label."""
    notice: str = ""
    """A limit that users must know of. The build prints it and the image carries it as a label."""
    architectures: list[str] = []
    """The GPUs to compile for, and to keep kernels for."""
    env: dict[Variable, str] = {}
    workdir: ImagePath = "/"
    cmd: list[str] = ["/bin/bash"]
    labels: dict[str, str] = {}
    files: dict[ImagePath, str] = {}
    """Small text files to add, by path. One that starts with `#!` is executable."""
    links: dict[ImagePath, str] = {}
    """Symbolic links to add: path and target."""
    prune: list[PruneRule] = []
    layers: dict[Name, list[str]] = {}
    """Layers of your own: a name and patterns of package names. The first match wins."""


class Stack(Variant):
    vendor: Vendor
    apt: Apt
    debs: list[DebRequest] = []
    """Added to Debian's essential packages, apt and the CA certificates."""
    conda: list[CondaRequest] = []
    """Added to Python and pip. Python packages that these supply are never taken from PyPI."""
    wheels: list[PythonRequirement] = []
    """From PyPI. One that is published only as an sdist is built in a root."""
    constraints: list[PythonRequirement] = []
    """Limits on PyPI packages, here and in build roots, that install nothing by themselves."""
    overrides: list[PythonRequirement] = []
    """Replace whatever other packages require of these."""
    exclude: list[Name] = []
    """PyPI packages left out even though others require them."""
    without_requirements: list[Name] = []
    """PyPI packages whose own requirements are ignored, as with `pip install --no-deps`."""
    native: list[Name] = []
    """Folders of third_party/ to build from source."""

    @model_validator(mode="after")
    def _architectures_suit_vendor(self) -> Self:
        if self.vendor == "cpu":
            if self.architectures:
                raise ValueError("vendor cpu takes no `architectures`")
            return self
        pattern, example = _ARCHITECTURES[self.vendor]
        if not self.architectures or not all(re.fullmatch(pattern, a) for a in self.architectures):
            raise ValueError(
                f"vendor {self.vendor} needs `architectures` such as [{example}], "
                f"not {self.architectures}"
            )
        return self


class StackHeader(Model):
    """Tells a variant from a whole stack."""

    model_config = ConfigDict(extra="ignore", frozen=True)

    extends: Name | None = None
