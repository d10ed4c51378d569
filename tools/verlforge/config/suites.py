"""suites.yaml: what each test file needs, and what is expected of it."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from verlforge.config.fields import Count, FolderFile, Gigabytes, Name, matching
from verlforge.config.verl_config import MANUAL, HubName
from verlforge.config.yaml_file import Format, Model, load_yaml

Reason = Annotated[str, matching(r"(?s).*\S.*", "a reason")]


class FileRecord(Model):
    cases: Count = Field(default=1, ge=1)
    """The number of test cases that must pass."""
    cpus: Count = Field(default=1, ge=1)
    memory_gb: Gigabytes = 1.5
    gpus: Count = 0
    """With one or more, the file belongs to the GPU suite."""
    timeout: Literal["short", "moderate", "long", "eternal"] = "moderate"
    slow: bool = False
    """This moves a file that needs no GPU from the CPU suite to the slow one."""
    models: list[HubName] = []
    datasets: list[HubName] = []
    expected_failures: dict[str, Reason] = {}
    """Cases that must fail, each with the reason."""
    excluded_cases: dict[str, Reason] = {}
    """Cases that are not run, each with the reason."""


class Exclusion(Model):
    reason: Reason
    missing_module: str = ""
    """A module that the image lacks. The exclusion ends as soon as the image has it."""


class Images(Model):
    cpu: Name
    rocm: Name | None = None
    cuda: Name | None = None


class Catalog(Model):
    format: Format
    images: Images
    """The image for the CPU suite, and for the GPU suite on each vendor's machines, if any."""
    repo_tag: str = ""
    """The git source that the counts and cases were recorded for, if not the image's own verl."""
    files: dict[FolderFile, FileRecord] = {}
    """The test files, by path below `test_dir`."""
    excluded_files: dict[FolderFile, Exclusion] = {}
    own_files: dict[FolderFile, FileRecord] = {}
    """Tests of this repository that run the same way, by path below ci/."""


def load_catalog(path: Path) -> Catalog:
    return load_yaml(path, Catalog, MANUAL)
