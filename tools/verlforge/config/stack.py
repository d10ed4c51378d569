"""The stack file: what goes into one image."""

from typing import Annotated, Self

from pydantic import model_validator

from verlforge.config.apt import Apt
from verlforge.config.architectures import EXAMPLES, Architectures, vendor_of
from verlforge.config.audit import AuditSettings
from verlforge.config.fields import (
    CondaRequest,
    DebRequest,
    ImagePath,
    Name,
    PythonRequirement,
    Variable,
    Vendor,
    WheelRequest,
    matching,
)
from verlforge.config.includes import Includer, NotIncludable
from verlforge.config.indexes import Index
from verlforge.config.yaml_file import Model

LOCKED_KEYS = frozenset(
    {"base", "apt", "debs", "conda", "wheels", "constraints", "overrides", "exclude"}
    | {"indexes", "without_requirements", "native", "native_if_locked", "vendor"}
)
"""The keys that decide what is locked."""
_REFERENCE = r"[\w.-]+(:\d+)?(/[a-z0-9][a-z0-9._-]*)*(:\w[\w.-]*)?(@sha256:[0-9a-f]{64})?"
_RecipeName = Annotated[str, matching(r"\w[\w.-]*(/\w[\w.-]*)?", "FOLDER or FOLDER/RECIPE")]


class Base(Model):
    image: Annotated[str, matching(_REFERENCE, "an image such as REGISTRY/NAME:TAG")]
    """The lock pins this image's digest."""
    python: ImagePath | None = None
    """The base's interpreter, to be used with its packages in place of conda's."""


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


class StackFile(Includer):
    """One file's keys. What it lacks may come from the stack that it extends."""

    extends: Name | None = None
    description: str = ""
    """This becomes the image's description label."""
    notice: str = ""
    """A limit that users must know of. The build prints it and the image carries it as a label."""
    vendor: Vendor | None = None
    architectures: Architectures = []
    """The GPUs to compile for, and to keep kernels for."""
    base: Base | None = None
    apt: Apt | None = None
    debs: list[DebRequest] = []
    """These are added to the essential packages, apt and the CA certificates, or to the base's."""
    conda: list[CondaRequest] = []
    """These are added to Python and pip. What they provide is never taken from PyPI."""
    wheels: list[WheelRequest] = []
    """Packages from PyPI or by URL. One that is published only as an sdist is built in a root."""
    indexes: dict[Name, Index] = {}
    """Python indexes beside the default one, each with the packages that come from it."""
    constraints: list[PythonRequirement] = []
    """Limits on PyPI packages, here and in build roots, that install nothing by themselves."""
    overrides: list[PythonRequirement] = []
    """These replace whatever other packages require of the same projects."""
    exclude: list[Name] = []
    """PyPI packages left out even though others require them."""
    without_requirements: list[Name] = []
    """PyPI packages whose own requirements are ignored, as with `pip install --no-deps`."""
    native: list[_RecipeName] = []
    """Recipes of third_party/ to build from source."""
    native_if_locked: list[_RecipeName] = []
    """The same, except that a lock written without one stays current, and leaves it out."""
    env: dict[Variable, str] = {}
    workdir: ImagePath | None = None
    cmd: list[str] | None = None
    labels: dict[str, str] = {}
    files: dict[ImagePath, str] = {}
    """Small text files to add, by path. One that starts with `#!` is executable."""
    links: dict[ImagePath, str] = {}
    """Symbolic links to add: path and target."""
    prune: list[PruneRule] = []
    layers: dict[Name, list[str]] = {}
    """Layers of your own: a name and patterns of package names. The first match wins."""
    audit: AuditSettings = AuditSettings()


class IncludedStack(StackFile):
    extends: NotIncludable = None


class Stack(StackFile):
    """A whole stack, with everything that it extends and includes merged in."""

    vendor: Vendor

    @property
    def uses_base_python(self) -> bool:
        return bool(self.base and self.base.python)

    @model_validator(mode="after")
    def _has_a_system(self) -> Self:
        if not self.apt and (self.debs or not self.base):
            raise ValueError("`apt` is required, such as `apt: {suites: [trixie]}`")
        if self.uses_base_python and self.conda:
            raise ValueError("`conda` brings a Python of its own; leave it out, or `base.python`")
        return self

    @model_validator(mode="after")
    def _architectures_suit_vendor(self) -> Self:
        if self.vendor == "cpu":
            if self.architectures:
                raise ValueError("vendor cpu takes no `architectures`")
        elif {vendor_of(name) for name in self.architectures} != {self.vendor}:
            raise ValueError(
                f"vendor {self.vendor} needs `architectures` such as "
                f"[{EXAMPLES[self.vendor]}], not {self.architectures}"
            )
        return self
