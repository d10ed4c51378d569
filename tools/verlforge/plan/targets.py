"""The targets that images share. Each class has the attributes of one rule of tools/rules."""

import hashlib
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, fields

from verlforge.core.lockfile import LockedFile
from verlforge.plan.starlark import as_json
from verlforge.plan.workspace_files import Request


@dataclass(frozen=True)
class Target:
    """Its class names its rule in shared.bzl."""


@dataclass(frozen=True)
class Download(Target):
    record: str


@dataclass(frozen=True)
class BaseImage(Target):
    config: str
    blobs: list[str]
    order: list[int]


@dataclass(frozen=True)
class _OnBase(Target):
    base: str | None
    replaced: list[str]
    python: dict[str, str]


@dataclass(frozen=True)
class BuildRoot(_OnBase):
    packages: list[str]


@dataclass(frozen=True)
class BaseLayers(_OnBase):
    descriptors: list[str]


@dataclass(frozen=True)
class NativeBuild(Target):
    origin: str
    root: str
    archive: str | None
    sources: dict[str, str]
    downloads: list[str]
    files: list[str]
    env: dict[str, str]
    prepare: list[str]
    install: list[str]
    shards: int
    record_jobs: int
    unsharded: list[str]
    memory_mb: int
    recipe: str | None = None
    source_folder: str = ""
    root_folder: str = ""
    patches: list[str] = field(default_factory=list)
    edits: str = "[]"
    source_in_image: str = ""
    stack_patches: dict[str, str] = field(default_factory=dict)
    pass_through: list[str] = field(default_factory=list)
    optional_patterns: bool = False
    waits_for: list[str] = field(default_factory=list, compare=False)


@dataclass(frozen=True)
class RequirementsCheck(Target):
    origin: str
    source: str
    locked: str


@dataclass(frozen=True)
class Barrier(Target):
    srcs: list[str]


@dataclass(frozen=True)
class PackageLayer(Target):
    title: str
    system: bool
    packages: list[str]
    settings: str
    python: dict[str, str]
    bytecode_root: str | None


@dataclass(frozen=True)
class DpkgLayer(Target):
    below: list[str]
    debs: list[str]
    apt_sources: str
    keys: dict[str, str]


@dataclass(frozen=True)
class TopLayer(Target):
    below: list[str]
    settings: str
    positions: str = field(default="{}", compare=False)


@dataclass(frozen=True)
class CopyLayer(Target):
    below: list[str]
    sources: list[str]
    settings: str
    named_owners: list[str]
    positions: list[str] = field(compare=False)


@dataclass(frozen=True)
class RunLayer(Target):
    below: list[str]
    base: str | None
    settings: str
    position: str = field(compare=False)


@dataclass
class SharedTargets:
    """Collects the targets of all images. No name depends on an image's name."""

    own: str = "@@"
    """What labels start with in the repository whose stacks are being planned."""
    verlforge: str = "@@"
    stacks: str = "@@verlforge_stacks"
    """The same for verlforge's repository, and for the one that holds the plans."""
    files: dict[str, Request] = field(default_factory=dict)
    """What the repository of files must hold, by name."""
    by_name: dict[str, Target] = field(default_factory=dict)

    def add(self, folder: str, target: Target, identity: object = None) -> str:
        """Returns the target's label.

        A target's name is in the keys of its actions. By default it is a hash of all attributes
        but the lines for errors, which are those of the first stack that has the target.
        With an `identity` it is a hash of that, and stays the same when other attributes change.
        """
        whole = _hash({f.name: getattr(target, f.name) for f in fields(target) if f.compare})
        folder = re.sub(r"[^\w./+-]", "_", folder, flags=re.ASCII)
        name = f"{folder}/{_hash(identity) if identity else whole}"
        if self.by_name.setdefault(name, target) != target:
            self.by_name[name := f"{name}-{whole}"] = target
        return f":{name}"

    def in_stacks(self, name: str) -> str:
        """Returns the label of a file that the planner wrote into the repository of plans."""
        return f"{self.stacks}//:{name}"

    def from_workspace(self, request: Request) -> str:
        """Returns the label of the file that the repository of files makes for this request."""
        self.files[request.name] = request
        return f"{self.stacks.removesuffix('stacks')}files//:{request.name}"

    def download(self, file: LockedFile) -> str:
        name = f"_download/{file.kind}/{file.name}/{file.sha256[:12]}"
        if name not in self.by_name:
            self.by_name[name] = Download(as_json(file.for_fetching().to_json()))
        return f":{name}"

    def downloads(self, files: Iterable[LockedFile]) -> list[str]:
        return list(dict.fromkeys(map(self.download, files)))


def _hash(data: object) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:12]
