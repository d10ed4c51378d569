"""This machine's settings, as actions see them.

A repository rule writes them into Bazel's output base. Actions read that file without declaring
it, which keeps it out of their keys: machines behind different mirrors share one cache. That is
sound because no setting can change an output; every download is checked against its hash.
"""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from verlforge.core.errors import UserError

_SETTINGS_FILE = "external/verlforge_host/settings.json"
CONCEALED = "AUTH_OF_"
URL_VARIABLES = (
    "CONDA_CHANNEL_ALIAS",
    "PIP_EXTRA_INDEX_URL",
    "PIP_INDEX_URL",
    "VERLFORGE_CONDA_CHANNEL",
    "VERLFORGE_DEBIAN_MIRROR",
    "VERLFORGE_DEBIAN_SNAPSHOT",
    "VERLFORGE_MIRRORS",
    "VERLFORGE_PYPI_INDEX",
)
"""Each may hold a password."""


@dataclass(frozen=True)
class HostSettings:
    cache_dir: str
    store_limit_gb: float = 20.0
    pypi_indexes: list[str] = field(default_factory=list)
    conda_channel: str = ""
    debian_mirrors: list[str] = field(default_factory=list)
    debian_snapshot: str = ""
    debian_proxy: str = ""
    mirrors: dict[str, str] = field(default_factory=dict)
    """For publishers: the beginnings of their addresses, each with what stands in for it."""
    ca_bundle: str = ""
    environment: dict[str, str] = field(default_factory=dict)
    """The user's proxy and credential variables, which Bazel hides from actions."""

    def mirrored(self, address: str) -> str:
        """Where this machine finds what a stack or a lock names."""
        prefix = max((p for p in self.mirrors if address.startswith(p)), key=len, default=None)
        return address if prefix is None else self.mirrors[prefix] + address[len(prefix) :]

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self), indent=1)


def concealed(environ: Mapping[str, str]) -> dict[str, str]:
    """Bazel logs its environment, except for variables with such a word as AUTH in their names."""
    return {
        CONCEALED * (name in URL_VARIABLES and "@" in value) + name: value
        for name, value in environ.items()
    }


def revealed(environ: Mapping[str, str]) -> dict[str, str]:
    hidden = {n: environ[CONCEALED + n] for n in URL_VARIABLES if CONCEALED + n in environ}
    return {**hidden, **environ}


def cache_dir(environ: Mapping[str, str]) -> Path:
    """The per-user folder for tools and unpacked roots."""
    if chosen := environ.get("VERLFORGE_CACHE"):
        if not os.path.isabs(chosen):
            raise UserError(f"VERLFORGE_CACHE={chosen} is a relative path.", "make it absolute.")
        return Path(chosen)
    if os.path.isabs(base := environ.get("XDG_CACHE_HOME", "")):
        return Path(base, "verlforge")
    if os.path.isabs(home := environ.get("HOME", "")):
        return Path(home, ".cache", "verlforge")
    return Path(tempfile.gettempdir(), f"verlforge-{os.getuid()}")


def load_settings() -> HostSettings:
    """Finds the settings above the working directory. A remote worker has none."""
    for folder in Path.cwd().parents:
        if (file := folder / _SETTINGS_FILE).is_file():
            return HostSettings(**json.loads(file.read_text()))
    return HostSettings(cache_dir=str(worker_cache_dir(Path("/var/tmp"))))


def worker_cache_dir(shared: Path) -> Path:
    """A folder that outlives the action. Its HOME and TMPDIR, if it has them, do not."""
    folder = shared / f"verlforge-{os.getuid()}"
    with contextlib.suppress(OSError):
        folder.mkdir(mode=0o700)
    # Whoever else could write there would choose the compiler.
    status = folder.lstat() if os.path.lexists(folder) else None
    if not status or status.st_uid != os.getuid() or status.st_mode & 0o022:
        raise UserError(
            f"this worker cannot keep roots in {folder}: it must be this user's own folder.",
            f"make {shared} writable, and remove that path or give it to this user with mode 700.",
        )
    return folder
