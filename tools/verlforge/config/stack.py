"""The stack file: what goes into one image."""

import warnings
from typing import Annotated, Any, Literal, Self

from pydantic import model_validator

from verlforge.config.apt import Apt
from verlforge.config.architectures import EXAMPLES, Architectures, vendor_of
from verlforge.config.audit import AuditSettings
from verlforge.config.dockerfile_keys import (
    Copy,
    Destination,
    Port,
    Signal,
    StampedText,
    Step,
    User,
)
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
from verlforge.config.includes import IncludePath, Includer, NotIncludable
from verlforge.config.indexes import Index
from verlforge.config.recipe_changes import RecipeChange
from verlforge.config.source_paths import SourcePath
from verlforge.config.yaml_file import Model

LOCKED_KEYS = frozenset(
    {"base", "apt", "debs", "conda", "wheels", "constraints", "overrides", "exclude"}
    | {"indexes", "without_requirements", "native", "native_if_locked", "vendor"}
    | {"python", "remove", "requirements", "include_if_locked"}
)
"""The keys that decide what is locked."""
DEFAULT_PYTHON = "3.12"
_REFERENCE = r"[\w.-]+(:\d+)?(/[a-z0-9][a-z0-9._-]*)*(:\w[\w.-]*)?(@sha256:[0-9a-f]{64})?"
_RECIPE = r"\w[\w.-]*(/\w[\w.-]*)?"
_PROJECT = r"//[^:\\\n]*"
_RecipeName = Annotated[str, matching(_RECIPE, "FOLDER or FOLDER/RECIPE")]
_Native = Annotated[
    str,
    matching(
        f"{_RECIPE}|{_PROJECT}",
        "FOLDER or FOLDER/RECIPE of third_party/, or //FOLDER for a project of the workspace",
    ),
]
_Removed = Annotated[str, matching(rf"\w[\w.+-]*|{_PROJECT}", "a package's name, with no version")]
# The key `copy` hides a deprecated method of pydantic's, which nothing here calls.
warnings.filterwarnings("ignore", 'Field name "copy" in "StackFile" shadows', UserWarning)


class Base(Model):
    image: Annotated[str, matching(_REFERENCE, "an image such as REGISTRY/NAME:TAG")]
    """The lock pins this image's digest."""
    python: ImagePath | None = None
    """The base's interpreter, to be used with its packages in place of conda's."""


class RequirementsFile(Model):
    file: SourcePath
    extras: list[Name] = []
    groups: list[Name] = []

    @model_validator(mode="before")
    @classmethod
    def _from_a_bare_path(cls, data: Any) -> Any:
        return {"file": data} if isinstance(data, str) else data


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
    include_if_locked: list[IncludePath] = []
    """Like `include`, but a lock written without a file stays current, and leaves it out."""
    description: str = ""
    """This becomes the image's description label."""
    notice: str = ""
    """A limit that users must know of. The build prints it and the image carries it as a label."""
    vendor: Vendor | None = None
    architectures: Architectures = []
    """The GPUs to compile for, and to keep kernels for."""
    python: Literal["3.10", "3.11", "3.12", "3.13"] | None = None
    base: Base | None = None
    apt: Apt | None = None
    debs: list[DebRequest] = []
    """These are added to the essential packages, apt and the CA certificates, or to the base's."""
    conda: list[CondaRequest] = []
    """These are added to Python and pip. What they provide is never taken from PyPI."""
    wheels: list[WheelRequest] = []
    """Packages from PyPI or by URL. One that is published only as an sdist is built in a root."""
    requirements: list[RequirementsFile] = []
    """Files that list further wheels: requirements.txt, pyproject.toml, uv.lock, pylock.toml."""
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
    remove: list[_Removed] = []
    """Inherited debs, conda packages, wheels and native packages to take out."""
    native: list[_Native] = []
    """Recipes of third_party/, and projects of the workspace, to build from source."""
    recipes: dict[Name, RecipeChange] = {}
    """Changes to the recipes under `native`, by folder."""
    native_if_locked: list[_RecipeName] = []
    """The same, except that a lock written without one stays current, and leaves it out."""
    env: dict[Variable, str] = {}
    workdir: ImagePath | None = None
    cmd: list[str] | None = None
    entrypoint: list[str] | None = None
    """Setting it resets an inherited `cmd`. An empty list clears the base's entry point."""
    user: User | None = None
    expose: list[Port] = []
    volumes: list[ImagePath] = []
    stop_signal: Signal | None = None
    labels: dict[str, str] = {}
    stamped_labels: dict[str, StampedText] = {}
    """Labels that are set only under --stamp, with each {KEY} from Bazel's workspace status."""
    files: dict[ImagePath, str] = {}
    """Small text files to add, by path. One that starts with `#!` is executable."""
    links: dict[ImagePath, str] = {}
    """Symbolic links to add: path and target."""
    copy: dict[Destination, Copy] = {}  # type: ignore[assignment]
    """Files and folders of the workspace, and the outputs of targets, by destination."""
    run: list[Step] = []
    """Commands that run in the image after everything else is in it. Each makes a layer."""
    prune: list[PruneRule] = []
    layers: dict[Name, list[str]] = {}
    """Layers of your own: a name and patterns of package names. The first match wins."""
    audit: AuditSettings = AuditSettings()

    @property
    def decides_lock(self) -> bool:
        """Says whether this file needs a lock of its own."""
        changes_lock = any(change.decides_lock for change in self.recipes.values())
        return changes_lock or bool(self.model_fields_set & LOCKED_KEYS)


class IncludedStack(StackFile):
    extends: NotIncludable = None


class Stack(StackFile):
    """A whole stack, with everything that it extends and includes merged in."""

    vendor: Vendor

    @property
    def python_version(self) -> str:
        return self.python or DEFAULT_PYTHON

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
