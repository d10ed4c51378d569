"""A stack's `audit` key: the image's own limits, and the findings that it accepts."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from verlforge.config.fields import Count, Gigabytes, Name, matching
from verlforge.config.yaml_file import Model

Check = Literal[
    "python",
    "linking",
    "libraries",
    "tools",
    "gpu-code",
    "one-stack",
    "imports",
    "import-order",
    "commands",
    "smoke",
    "names",
    "calls",
    "budget",
    "leaks",
]


def _one_or_more(value: object) -> object:
    return [value] if isinstance(value, str) else value


class Waiver(Model):
    check: Check
    package: str
    """A shell pattern for the name of the package that has the finding."""
    match: Annotated[tuple[str, ...], BeforeValidator(_one_or_more), Field(min_length=1)]
    """Shell patterns, each for some part of a finding's `FILE: CAUSE`."""
    reason: Annotated[str, matching(r"(?s).*\S.*", "a reason")]
    optional: bool = False
    """Whether a pattern may match nothing."""


class AuditSettings(Model):
    max_size_gb: Gigabytes | None = None
    """The limit on the total size of the compressed layers."""
    max_layers: Count = Field(default=125, gt=0)
    """The default is the most that Docker mounts."""
    packages: list[Name] = []
    """More packages whose imports are all checked, besides verl and those that the stack names."""
    checks: dict[Check, Literal["fail", "warn", "skip"]] = {}
    """What each check's findings do. By default they fail the audit."""
    waivers: list[Waiver] = []
