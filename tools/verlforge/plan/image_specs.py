"""What each action that makes a layer or an image is given."""

from dataclasses import dataclass, field
from pathlib import Path

from verlforge.archive.python_layout import PythonLayout
from verlforge.sandbox.base_image import BaseImage
from verlforge.sandbox.trees import LayerFiles


@dataclass(frozen=True)
class LayerOutputs:
    blob: Path
    descriptor: Path
    listing: Path


@dataclass(frozen=True)
class LayerSpec:
    name: str
    outputs: LayerOutputs


@dataclass(frozen=True)
class Prune:
    """The files that one package leaves out, as patterns of absolute paths."""

    paths: list[str] = field(default_factory=list)
    other_architectures_in: list[str] = field(default_factory=list)
    architectures: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Package:
    name: str
    paths: list[Path]
    prune: Prune


@dataclass(frozen=True)
class PackagesSpec(LayerSpec):
    packages: list[Package]
    python: PythonLayout
    used_patterns: Path
    """An output that lists the prune patterns which matched a file."""
    bytecode_root: Path | None = None
    """The file of a root with the image's Python, if that is not the version that we run on."""


@dataclass(frozen=True)
class WhiteoutsSpec(LayerSpec):
    base: BaseImage
    python: PythonLayout
    base_listing: Path
    """An output that lists the base image's paths."""


@dataclass(frozen=True)
class AptSource:
    name: str
    url: str
    """This is empty for Debian itself."""
    suites: list[str]
    components: list[str]
    keyring: str
    key: str
    """The file with the source's signing key. If it is empty, apt uses `keyring`."""
    priority: int | None = None


@dataclass(frozen=True)
class SystemSpec(LayerSpec):
    layers: list[LayerFiles]
    debs: list[Path]
    apt_sources: list[AptSource]


@dataclass(frozen=True)
class Listings:
    """The file lists of the layers below the top layer, from the bottom up."""

    base: list[Path]
    replaced: list[Path]
    system: list[Path]
    dpkg: list[Path]
    python: list[Path]


@dataclass(frozen=True)
class TopSpec(LayerSpec):
    listings: Listings
    files: dict[str, str]
    links: dict[str, str]
    workdir: str
    search_path: str
    positions: dict[str, str] = field(default_factory=dict)
    """What errors start with, for each of these paths and for `workdir`."""


@dataclass(frozen=True)
class Copied:
    destination: str
    file_name: str
    """The name that a single file gets if the destination is a folder."""
    mode: int | None
    owner: str
    exclude: list[str]
    where: str
    archive: Path | None = None
    """It holds a file or folder of the workspace. Otherwise the source is a target."""
    outputs: dict[str, Path] = field(default_factory=dict)
    """The target's files and folders, by their paths in their packages."""


@dataclass(frozen=True)
class CopySpec(LayerSpec):
    copies: list[Copied]
    listings: list[Path]
    named_owners: list[str]
    layers: list[LayerFiles]
    """Those that may hold /etc/passwd, if an owner is a name."""


@dataclass(frozen=True)
class StepSpec(LayerSpec):
    command: list[str]
    user: str
    workdir: str
    """If it is empty, the base's applies."""
    final_workdir: str
    """A folder to make after the command."""
    env: dict[str, str]
    named_owners: list[str]
    base_config: Path | None
    layers: list[LayerFiles]
    listings: list[Path]


@dataclass(frozen=True)
class NamedUsers:
    """The names that the finished image must know."""

    user: str
    where: str
    owners: list[list[str]]
    """Each named owner of `copy`, and where it is written."""
    layers: list[LayerFiles]
    listings: list[Path]
    """Those of `copy` and `run`."""


@dataclass(frozen=True)
class CheckSpec:
    listings: Listings
    top: Path
    used_patterns: list[Path]
    prune_patterns: list[str]
    stack_file: str
    output: Path
    users: NamedUsers | None = None


@dataclass(frozen=True)
class ImageSettings:
    """The stack's part of the OCI `config` object. None keeps the base image's value."""

    Env: list[str]
    Labels: dict[str, str]
    WorkingDir: str | None = None
    Cmd: list[str] | None = None
    Entrypoint: list[str] | None = None
    User: str | None = None
    ExposedPorts: dict[str, dict[str, str]] | None = None
    Volumes: dict[str, dict[str, str]] | None = None
    StopSignal: str | None = None


@dataclass(frozen=True)
class StampedLabel:
    text: str
    where: str


@dataclass(frozen=True)
class Stamp:
    labels: dict[str, StampedLabel]
    status_files: list[Path]


@dataclass(frozen=True)
class ManifestOutputs:
    config: Path
    manifest: Path
    digest: Path


@dataclass(frozen=True)
class ManifestSpec:
    descriptors: list[Path]
    base_config: str | None
    config: ImageSettings
    outputs: ManifestOutputs
    stamp: Stamp | None = None


@dataclass(frozen=True)
class ImageFiles:
    """Paths are relative to the working directory: the execution root, or a target's runfiles."""

    name: str
    manifest: Path
    config: Path
    layers: list[LayerFiles]
    entrypoint: list[str] = field(default_factory=list)
    user: str = ""
    """These two are the stack's own, and never a base's."""


@dataclass(frozen=True)
class LayoutSpec:
    image: ImageFiles
    output: Path
