"""What is known at one point of a Dockerfile."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from verlforge.importing.settings import literal
from verlforge.importing.system import DOCKERS_PATH


@dataclass
class Stage:
    env: dict[str, str]
    workdir: str
    user: str
    shell: list[str]
    arguments: dict[str, str] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)
    """The paths that an untranslated line would have made, each with that line."""

    @property
    def variables(self) -> dict[str, str]:
        return self.arguments | self.env

    @property
    def is_root(self) -> bool:
        return self.user in ("", "root", "0", "root:root", "0:0")


@dataclass(frozen=True)
class Step:
    origin: str
    command: str | list[str]
    user: str = ""
    workdir: str = "/"
    env: dict[str, str] = field(default_factory=dict)
    paths: Sequence[str] = ()
    """The paths that it names, other than to make a folder."""

    def as_entry(self, last: Stage) -> str | dict[str, Any]:
        """Says only what differs from the end of the Dockerfile, which is a step's default."""
        env = {
            name: literal(v, last.env) for name, v in self.env.items() if last.env.get(name) != v
        }
        if set(self.env.get("PATH", DOCKERS_PATH).split(":")) <= set(last.env["PATH"].split(":")):
            env.pop("PATH", None)  # The stack's own also has the folder of its Python.
        workdir = literal(self.workdir) if self.workdir != last.workdir else ""
        more = {k: v for k, v in {"user": self.user, "workdir": workdir, "env": env}.items() if v}
        is_plain = isinstance(self.command, str) and not more
        return str(self.command) if is_plain else {"command": self.command, **more}
