"""A stack's `audit` key: the image's own limits, and the findings that it accepts."""

import ast
from typing import Annotated, Literal, Self

from packaging.requirements import Requirement
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from verlforge.config.fields import Count, Gigabytes, Name, PythonRequirement, matching
from verlforge.config.yaml_file import EntryError, Model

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


def _python_code(text: str) -> str:
    try:
        ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        where = f"line {error.lineno} of the code" if isinstance(error, SyntaxError) else "this"
        said = getattr(error, "msg", error)
        raise ValueError(f"{where} is not Python ({said}); `code: |` keeps its lines") from None
    return text


def _name_and_versions(text: str) -> str:
    if (requirement := Requirement(text)).extras or requirement.marker:
        raise ValueError(f"give only a name and versions, as in {requirement.name}>=1")
    return text


class SmokeCall(Model):
    name: Name
    packages: Annotated[
        tuple[Annotated[PythonRequirement, AfterValidator(_name_and_versions)], ...],
        BeforeValidator(_one_or_more),
    ] = ()
    """The call runs only if the image has all of these."""
    code: Annotated[str, AfterValidator(_python_code)] = ""
    seconds: int = Field(default=120, gt=0, le=3600)
    fix: str = ""
    """What a finding advises."""
    skip: bool = False
    """Switches off the call of this name."""

    @model_validator(mode="after")
    def _runs_or_skips(self) -> Self:
        if self.skip and (self.code or self.packages or self.fix):
            raise EntryError("skip", "a call that is skipped takes only `name`; remove the rest")
        if not (self.skip or ast.parse(self.code).body):
            raise EntryError("name", "give the call its `code`, or switch it off with `skip: true`")
        return self


class AuditSettings(Model):
    max_size_gb: Gigabytes | None = None
    """The limit on the total size of the compressed layers."""
    max_layers: Count = Field(default=125, gt=0)
    """The default is the most that Docker mounts."""
    packages: list[Name] = []
    """More packages whose imports are all checked, besides verl and those that the stack names."""
    checks: dict[Check, Literal["fail", "warn", "skip"]] = {}
    """What each check's findings do. By default they fail the audit."""
    smoke_calls: list[SmokeCall] = []
    """Each replaces a shipped or earlier call of its name."""
    waivers: list[Waiver] = []
