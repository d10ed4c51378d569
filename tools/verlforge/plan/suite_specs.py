"""The plan of the suites, and what the programs that run its tests are given."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from verlforge.core.model_pin import Pin


@dataclass(frozen=True)
class PlannedTest:
    """One test file. config.suites.FileRecord explains the fields that come from suites.yaml."""

    name: str
    file: str
    own: bool
    """Whether the file belongs to this workspace and not to verl."""
    tree: list[str]
    """The models and data sets that it needs, as paths below its HOME."""
    cases: int
    cpus: int
    memory_mb: int
    gpus: int
    timeout: str
    slow: bool
    expected_failures: dict[str, str]
    excluded_cases: dict[str, str]


@dataclass(frozen=True)
class ExcludedFile:
    reason: str
    missing_module: str


@dataclass(frozen=True)
class DetectedGpus:
    vendor: str
    models: list[str]
    driver: str


@dataclass(frozen=True)
class TreePart:
    """A pinned model or data set, or the error of the targets that need an unpinned one."""

    error: str
    pin: Pin | None = None


@dataclass(frozen=True)
class SuitePlan:
    source: dict[str, str]
    catalog: str
    test_dir: str
    env_vars: list[str]
    ci_cache: str
    images: dict[str, str]
    image_labels: dict[str, list[Any]]
    """Each value says whether the image is verlforge's own, and gives its name."""
    gpus: DetectedGpus
    tests: list[PlannedTest]
    excluded_files: dict[str, ExcludedFile]
    required: list[str]
    tree: dict[str, TreePart]
    install_report: list[list[Any]]
    """Each item holds one of `install_commands`, and the lines that say what meets it."""
    error: str = ""


@dataclass(frozen=True)
class SandboxSpec:
    image: Path
    env_vars: list[str]
    source_archive: str
    source_files: dict[str, Path]
    source_description: str
    own_file: str
    tree: dict[str, Path]
    """The files of models and data sets, by their paths below HOME."""
    pins: dict[str, str]
    gpus: DetectedGpus | None


@dataclass(frozen=True)
class RunnerSpec(SandboxSpec):
    test: PlannedTest


@dataclass(frozen=True)
class Inventory:
    catalog: str
    test_dir: str
    files: list[str]
    excluded_files: dict[str, ExcludedFile]


@dataclass(frozen=True)
class InventorySpec(SandboxSpec):
    test: Inventory
