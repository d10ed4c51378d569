"""Finds the user's login for a registry."""

import contextlib
import json
import os
from dataclasses import dataclass, field
from pathlib import Path

from verlforge.core import process


@dataclass(frozen=True)
class Login:
    user: str = ""
    secret: str = field(default="", repr=False)
    bearer_token: str = field(default="", repr=False)
    """The registry takes this as it is."""

    @property
    def is_refresh_token(self) -> bool:
        return self.user == "<token>"  # The protocol of credential helpers marks one like this.


def find_login(crane: Path, registry: str) -> Login:
    """crane knows the files of Docker and Podman, and runs their credential helpers."""
    result = process.run([crane, "auth", "get", "--", registry])
    found = json.loads(result.stdout) if result.status == 0 else {}
    if found.get("Secret"):
        return Login(found.get("Username", ""), found["Secret"])
    folder = os.environ.get("DOCKER_CONFIG") or os.path.expanduser("~/.docker")
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):  # crane omits this key.
        entry = json.loads(Path(folder, "config.json").read_bytes())["auths"][registry]
        return Login(bearer_token=entry["registrytoken"])
    return Login()
