"""verl_config.yml, in TensorRT-LLM's format."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, ConfigDict, model_validator

from verlforge.config.fields import matching
from verlforge.config.yaml_file import Model, load_yaml

MANUAL = "docs/testing-verl.md"
HubName = Annotated[str, matching(r"\w[\w.-]*/\w[\w.-]*", "a name on the hub, Org/Name")]
_HubRequest = Annotated[str, matching(r"\w[\w.-]*/\w[\w.-]*(@[\w.-]+)?", "Org/Name[@REVISION]")]
_Assignment = Annotated[str, matching(r"(?s)\s*[A-Za-z_]\w*=.*", "NAME=VALUE")]


class VerlConfig(Model):
    # The format is TensorRT-LLM's, which may add keys.
    model_config = ConfigDict(extra="ignore", frozen=True)

    repo_url: str = ""
    """With `repo_tag`, a git tree to test in place of the image's own verl."""
    repo_tag: str = ""
    test_dir: Annotated[
        str,
        matching(r"(?!.*\.\.)[\w.][\w./-]*", "a folder inside verl's source"),
        AfterValidator(lambda text: str(Path(text))),
    ] = "tests"
    install_commands: list[str] = []
    """These are never run. The summary says which locked package replaces each command."""
    env_vars: list[_Assignment] = []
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


def load_config(path: Path) -> VerlConfig:
    return load_yaml(path, _File, MANUAL).verl_config
