"""verl_config.yml, in TensorRT-LLM's format."""

import re
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, ConfigDict, model_validator

from verlforge.config.fields import matching, relative_path
from verlforge.config.yaml_file import EntryError, Model, load_yaml

MANUAL = "docs/testing-verl.md"
HubName = Annotated[str, matching(r"\w[\w.-]*/\w[\w.-]*", "a name on the hub, Org/Name")]
_HubRequest = Annotated[str, matching(r"\w[\w.-]*/\w[\w.-]*(@[\w.-]+)?", "Org/Name[@REVISION]")]
_Assignment = Annotated[str, matching(r"(?s)\s*[A-Za-z_]\w*=.*", "NAME=VALUE")]
MAX_VARIABLE_BYTES = 128 << 10
"""Linux starts no program that has a longer variable."""
MAX_ENVIRONMENT_BYTES = 1 << 20
_ASSUMED_BYTES = 256
"""The size of a variable that the file does not set, since the image is not known here."""


def _within_limits(assignments: list[str]) -> list[str]:
    """Adds up what the variables expand to, without expanding them."""
    sizes: dict[str, int] = {}
    total = 0
    for number, assignment in enumerate(assignments):
        name, _, text = (part.strip() for part in assignment.partition("="))
        size = len(text.encode())
        for used in re.finditer(r"\$(\w+)|\$\{(\w+)\}", text, re.ASCII):
            size += sizes.get(used[1] or used[2], _ASSUMED_BYTES) - len(used[0])
        total += size - sizes.get(name, 0)
        sizes[name] = size
        if len(name) + 1 + size >= MAX_VARIABLE_BYTES:
            limit = f"{MAX_VARIABLE_BYTES >> 10} KiB, the limit for one variable"
            raise EntryError(number, f"{name} expands to more than {limit}; shorten it")
        if total > MAX_ENVIRONMENT_BYTES:
            limit = f"{MAX_ENVIRONMENT_BYTES >> 20} MiB"
            raise EntryError(number, f"the variables expand to more than {limit}; shorten them")
    return assignments


def _test_folder(text: str) -> str:
    expected = "a folder inside verl's source"
    if ".." in text.split("/"):
        raise ValueError(f"{text!a} is not {expected}")
    return relative_path(text, expected)


class VerlConfig(Model):
    # The format is TensorRT-LLM's, which may add keys.
    model_config = ConfigDict(extra="ignore", frozen=True)

    repo_url: str = ""
    """With `repo_tag`, a git tree to test in place of the image's own verl."""
    repo_tag: str = ""
    test_dir: Annotated[str, AfterValidator(_test_folder)] = "tests"
    install_commands: list[str] = []
    """These are never run. The summary says which locked package replaces each command."""
    env_vars: Annotated[list[_Assignment], AfterValidator(_within_limits)] = []
    ci_model_cache: Annotated[str, matching("(/.*)?", "an absolute path")] = ""
    """A read-only folder of models, each under its bare Name."""
    required_models: list[_HubRequest] = []
    required_datasets: list[_HubRequest] = []
    """verlforge adds this key to the format."""

    @model_validator(mode="after")
    def _source_is_whole(self) -> Self:
        if bool(self.repo_url) != bool(self.repo_tag):
            raise ValueError("give both `repo_url` and `repo_tag`, or neither")
        return self

    def model_names(self) -> list[str]:
        return [request.partition("@")[0] for request in self.required_models]


class _File(Model):
    model_config = ConfigDict(extra="ignore", frozen=True)

    verl_config: VerlConfig

    @model_validator(mode="before")
    @classmethod
    def _check_indentation(cls, data: Any) -> Any:
        """Keys beside `verl_config` are ignored, which must not hide one that slipped out of it."""
        if isinstance(data, dict):
            inside = data.get("verl_config")
            for key in VerlConfig.model_fields:
                if key in data and not (isinstance(inside, dict) and key in inside):
                    raise EntryError(key, "this key belongs under `verl_config`; indent it")
        return data


def load_config(path: Path) -> VerlConfig:
    return load_yaml(path, _File, MANUAL).verl_config
