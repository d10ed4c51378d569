"""This machine's settings, as actions see them.

A repository rule writes them to a file in Bazel's output base. Actions read that file without
declaring it, which keeps it out of their keys, so machines behind different mirrors share one
cache. No setting can change an output, because every download is checked against its hash.
"""

from __future__ import annotations

import contextlib
import dataclasses
import json
import logging
import os
import tempfile
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from verlforge.core.errors import UserError
from verlforge.core.urls import for_log

SETTINGS_FILE = "verlforge-settings.json"
CONCEALED = "AUTH_OF_"
URL_VARIABLES = (
    "CONDA_CHANNEL_ALIAS",
    "CONDA_CHANNELS",
    "PIP_EXTRA_INDEX_URL",
    "PIP_INDEX_URL",
    "PIP_PROXY",
    "UV_DEFAULT_INDEX",
    "UV_EXTRA_INDEX_URL",
    "UV_INDEX",
    "UV_INDEX_URL",
    "VERLFORGE_CONDA_CHANNEL",
    "VERLFORGE_DEBIAN_MIRROR",
    "VERLFORGE_DEBIAN_SNAPSHOT",
    "VERLFORGE_MIRRORS",
    "VERLFORGE_PYPI_INDEX",
)
"""Each of these variables may hold a password."""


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
    """Maps the beginning of an upstream URL to the mirror that replaces it."""
    ca_bundle: str = ""
    environment: dict[str, str] = field(default_factory=dict)
    """The user's proxy and credential variables, which Bazel hides from actions."""
    index_logins: list[str] = field(default_factory=list)
    """The URLs with credentials that pip and uv have for indexes."""
    pip_proxy: str = ""
    pip_trusted_hosts: list[str] = field(default_factory=list)
    pip_client_cert: str = ""
    conda_proxies: dict[str, str] = field(default_factory=dict)
    conda_verifies: bool = True

    def mirrored(self, url: str) -> str:
        """Returns the URL at which this machine finds what a stack or a lock names."""
        prefix = max((p for p in self.mirrors if url.startswith(p)), key=len, default=None)
        return url if prefix is None else self.mirrors[prefix] + url[len(prefix) :]

    def log(self) -> None:
        """Logs the settings. Variables may hold tokens, so only their names are shown."""
        shown = dataclasses.asdict(self) | {"environment": sorted(self.environment)}
        for name, value in shown.items():
            logging.getLogger(__name__).info(f"Setting {name} is {for_log(str(value))}")

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self), indent=1)


def concealed(environ: Mapping[str, str], secrets: Collection[str] = ()) -> dict[str, str]:
    """Renames variables that hold a password. Bazel logs none whose name has AUTH in it."""
    urls = {name: environ.get(name, "") for name in URL_VARIABLES}
    hidden = {*secrets, *(name for name, url in urls.items() if "@" in url or "/t/" in url)}
    return {CONCEALED * (name in hidden) + name: value for name, value in environ.items()}


def revealed(environ: Mapping[str, str]) -> dict[str, str]:
    """Gives the variables that `concealed` renamed their own names again."""
    return {**{name.removeprefix(CONCEALED): value for name, value in environ.items()}, **environ}


def cache_dir(environ: Mapping[str, str]) -> Path:
    """Returns the user's folder for tools and unpacked roots."""
    if chosen := environ.get("VERLFORGE_CACHE"):
        if not os.path.isabs(chosen):
            raise UserError(
                f"VERLFORGE_CACHE={chosen} is a relative path.", "set it to an absolute path."
            )
        return Path(chosen)
    if os.path.isabs(base := environ.get("XDG_CACHE_HOME", "")):
        return Path(base, "verlforge")
    if os.path.isabs(home := environ.get("HOME", "")):
        return Path(home, ".cache", "verlforge")
    return Path(tempfile.gettempdir(), f"verlforge-{os.getuid()}")


def load_settings() -> HostSettings:
    """Reads the nearest settings file above the working directory. A remote worker has none."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        is_output_base = all(os.path.exists(folder / n) for n in ("DO_NOT_BUILD_HERE", "execroot"))
        if is_output_base or os.path.isfile(folder / SETTINGS_FILE):
            settings = _read(folder / SETTINGS_FILE)
            break
    else:
        logging.getLogger(__name__).info("No Bazel output base is above: this is a remote worker")
        settings = HostSettings(cache_dir=str(worker_cache_dir(Path("/var/tmp"))))
    settings.log()
    return settings


def _read(file: Path) -> HostSettings:
    logging.getLogger(__name__).info(f"Reading the settings in {file}")
    fix = "run `tools/bazel shutdown`, then build again. That writes the file anew."
    try:
        return HostSettings(**json.loads(file.read_bytes()))
    except FileNotFoundError as error:
        raise UserError(f"{file}, which holds this machine's settings, is missing.", fix) from error
    except (ValueError, TypeError) as error:
        raise UserError(f"{file}, which holds this machine's settings, is damaged.", fix) from error


def worker_cache_dir(shared: Path) -> Path:
    """Returns a folder that outlives the action, which a worker's HOME and TMPDIR do not."""
    folder = shared / f"verlforge-{os.getuid()}"
    with contextlib.suppress(OSError):
        folder.mkdir(mode=0o700)
    # Another user who could write there could replace the compiler.
    status = folder.lstat() if os.path.lexists(folder) else None
    if not status or status.st_uid != os.getuid() or status.st_mode & 0o022:
        raise UserError(
            f"this worker cannot keep roots in {folder}: it must be this user's own folder.",
            f"make {shared} writable, and remove that path or give it to this user with mode 700.",
        )
    return folder
