"""Where a stack's debs come from."""

from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from verlforge.config.fields import Name, Url, matching
from verlforge.config.yaml_file import Model

_UBUNTU = "http://archive.ubuntu.com/ubuntu"
_UBUNTU_SNAPSHOT = "https://snapshot.ubuntu.com/ubuntu"


@dataclass(frozen=True)
class Archive:
    """An apt archive: either the distribution's or a third party's."""

    name: str
    url: str
    """This is empty for Debian, for which each machine has its own mirror."""
    suites: list[str]
    components: list[str]
    key: str
    """The URL of the archive's key. If it is empty, the distribution's own keyring is used."""
    priority: int | None = None
    snapshot: str = ""

    @property
    def keyring(self) -> str:
        return f"/usr/share/keyrings/{self.name}-archive-keyring.gpg"


class Repository(Model):
    url: Url
    suite: Annotated[str, matching(r"[\w./+-]+", "a suite, or a folder such as ./")]
    """A suite that ends in a slash is the folder of a flat repository."""
    components: list[Name] = []
    """The default is `main`."""
    key: Url
    """The URL of the signing key, whose hash the lock pins."""
    priority: int | None = Field(default=None, gt=0, lt=30000)
    """This becomes apt's Pin-Priority. The distribution has 500."""

    @model_validator(mode="after")
    def _flat_has_no_components(self) -> Self:
        if self.suite.endswith("/") and self.components:
            raise ValueError("a flat repository, whose `suite` ends in /, has no `components`")
        return self


class Apt(Model):
    distribution: Literal["debian", "ubuntu"] = "debian"
    suites: list[Annotated[str, matching("[a-z][a-z-]*", "a suite's name")]] = Field(min_length=1)
    """apt's own priorities apply: experimental is used only where it must be."""
    components: list[Name] = Field(["main"], min_length=1)
    key: Url | None = None
    """The URL of the key of a mirror that signs the distribution with a key of its own."""
    repositories: dict[Name, Repository] = {}

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        if self.distribution in self.repositories:
            raise ValueError(f"give the repository '{self.distribution}' another name")
        return self

    def archives(self) -> list[Archive]:
        """Returns all archives, starting with the distribution's."""
        url, snapshot = (_UBUNTU, _UBUNTU_SNAPSHOT) if self.distribution == "ubuntu" else ("", "")
        key = self.key or ""
        found = [Archive(self.distribution, url, self.suites, self.components, key, None, snapshot)]
        for name, other in self.repositories.items():
            components = other.components or ["main"] * (not other.suite.endswith("/"))
            url = other.url.rstrip("/")
            found.append(Archive(name, url, [other.suite], components, other.key, other.priority))
        return found
