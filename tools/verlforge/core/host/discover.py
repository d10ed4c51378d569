"""Works out this machine's settings from the configuration of its own package clients."""

from __future__ import annotations

import configparser
import contextlib
import math
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from verlforge.core import process
from verlforge.core.errors import UserError
from verlforge.core.host.certificates import CA_VARIABLES, ca_bundle
from verlforge.core.host.debian import apt_files, apt_proxy, debian_mirrors
from verlforge.core.host.settings import CONCEALED, URL_VARIABLES, HostSettings, cache_dir, revealed
from verlforge.core.host.variables import pairs_in
from verlforge.core.urls import without_credentials

_DEBIAN_SNAPSHOT = "https://snapshot.debian.org/archive/debian"
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
_HUB_VARIABLES = (
    "HF_ENDPOINT",
    "HF_HOME",
    "HF_HUB_CACHE",
    "HF_HUB_DISABLE_XET",
    "HF_HUB_DOWNLOAD_TIMEOUT",
    "HF_HUB_ETAG_TIMEOUT",
    "HF_HUB_OFFLINE",
    "HF_TOKEN",
    "XDG_CACHE_HOME",
)
_PASSED_ON = (
    "DOCKER_CONFIG",
    "GIT_SSH_COMMAND",
    "HOME",
    "NETRC",
    "PATH",
    "SSH_AUTH_SOCK",
    "VERLFORGE_MIRROR_FOLDER",
    *_HUB_VARIABLES,
    *_PROXY_VARIABLES,
    *(name.upper() for name in _PROXY_VARIABLES),
)
VARIABLES = (
    *_PASSED_ON,
    *CA_VARIABLES,
    "XDG_CONFIG_DIRS",
    "XDG_CONFIG_HOME",
    "PIP_CONFIG_FILE",
    "CONDARC",
    "VERLFORGE_CACHE",
    "VERLFORGE_STORE_GB",
    *URL_VARIABLES,
    *(CONCEALED + name for name in URL_VARIABLES),
)
"""The environment variables that the settings depend on."""


def discover(environ: Mapping[str, str]) -> HostSettings:
    environ = revealed(environ)
    pip = _pip_options(environ)
    settings = HostSettings(
        cache_dir=str(cache_dir(environ)),
        store_limit_gb=_store_limit(environ),
        pypi_indexes=_urls(environ.get("VERLFORGE_PYPI_INDEX") or _pip_indexes(pip)),
        conda_channel=(environ.get("VERLFORGE_CONDA_CHANNEL") or _conda_forge(environ)).rstrip("/"),
        debian_mirrors=_urls(environ.get("VERLFORGE_DEBIAN_MIRROR") or debian_mirrors()),
        debian_snapshot=environ.get("VERLFORGE_DEBIAN_SNAPSHOT", _DEBIAN_SNAPSHOT).rstrip("/"),
        debian_proxy=apt_proxy(),
        mirrors=_hub_mirror(environ) | pairs_in(environ, "VERLFORGE_MIRRORS", "URL=MIRROR"),
        ca_bundle=ca_bundle(environ, pip.get("cert")),
        environment={name: environ[name] for name in _PASSED_ON if name in environ},
    )
    settings.log()
    return settings


def configuration_files(environ: Mapping[str, str]) -> list[Path]:
    """Returns the files, present or not, that the settings depend on."""
    return [*_pip_files(environ), *_conda_files(environ), *apt_files()]


def _urls(text: str) -> list[str]:
    return list(dict.fromkeys(url.rstrip("/") for url in text.split()))


def _hub_mirror(environ: Mapping[str, str]) -> dict[str, str]:
    """A recipe names a model's files by URL, and HF_ENDPOINT must reach those too."""
    endpoint = environ.get("HF_ENDPOINT", "").rstrip("/")
    return {"https://huggingface.co/": f"{endpoint}/"} if endpoint else {}


def _store_limit(environ: Mapping[str, str]) -> float:
    text = environ.get("VERLFORGE_STORE_GB") or str(HostSettings.store_limit_gb)
    with contextlib.suppress(ValueError):
        if not math.isnan(limit := float(text)):
            return limit
    raise UserError(
        f"VERLFORGE_STORE_GB={text} is not a number.", "set it to gigabytes, such as 40."
    )


def _config_home(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("XDG_CONFIG_HOME") or Path(environ.get("HOME", "/"), ".config"))


def _pip_files(environ: Mapping[str, str]) -> list[Path]:
    """Returns pip's files in its own order, in which a later file overrides an earlier one."""
    chosen = environ.get("PIP_CONFIG_FILE")
    if chosen == os.devnull:
        return []
    folders = (environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")
    system = [*(Path(folder, "pip/pip.conf") for folder in folders), Path("/etc/pip.conf")]
    if chosen and os.path.exists(chosen):
        return [*system, Path(chosen).absolute()]
    legacy = Path(environ.get("HOME", "/"), ".pip/pip.conf")
    return [*system, legacy, _config_home(environ) / "pip/pip.conf"]


def _pip_options(environ: Mapping[str, str]) -> dict[str, str]:
    parser = configparser.RawConfigParser()
    for file in _pip_files(environ):
        try:
            parser.read(file, encoding="utf-8-sig")
        except (configparser.Error, UnicodeDecodeError) as error:
            raise UserError(
                f"pip's configuration {file} cannot be read: {without_credentials(str(error))}",
                "save it as UTF-8, with a line `[global]` and each `KEY = VALUE` once below it.",
            ) from error
    options = {
        key.replace("_", "-"): value
        for section in ("global", "install")
        if parser.has_section(section)
        for key, value in parser.items(section)
    }
    for key in ("index-url", "extra-index-url"):
        if value := environ.get("PIP_" + key.upper().replace("-", "_")):
            options[key] = value
    return options


def _pip_indexes(options: Mapping[str, str]) -> str:
    index = options.get("index-url") or _pip_default_index()
    return f"{index} {options.get('extra-index-url', '')}"


def _pip_default_index() -> str:
    # A child process asks, because importing pip changes the settings of logging and warnings.
    script = "from pip._internal.models.index import PyPI; print(PyPI.simple_url)"
    fix = "set VERLFORGE_PYPI_INDEX to the index's URL."
    answer = process.run([sys.executable, "-c", script])
    return answer.check("cannot ask pip for its default index", fix).strip()


def _conda_files(environ: Mapping[str, str]) -> list[Path]:
    home = Path(environ.get("HOME", "/"))
    folders = [Path("/etc/conda"), _config_home(environ) / "conda", home / ".conda"]
    files = [folder / name for folder in folders for name in (".condarc", "condarc")]
    files += [home / ".condarc", home / ".mambarc"]
    return [*files, Path(environ["CONDARC"]).absolute()] if environ.get("CONDARC") else files


def _conda_forge(environ: Mapping[str, str]) -> str:
    options: dict[str, Any] = {}
    for file in filter(os.path.isfile, _conda_files(environ)):
        try:
            options.update(yaml.safe_load(Path(file).read_bytes()) or {})
        except (yaml.YAMLError, TypeError, ValueError) as error:
            raise UserError(
                f"conda's configuration {file} cannot be read: {without_credentials(str(error))}",
                "write it as YAML with `KEY: VALUE` lines, such as `channel_alias: URL`.",
            ) from error
    if mirrors := (options.get("mirrored_channels") or {}).get("conda-forge"):
        return str(mirrors[0])
    custom = (options.get("custom_channels") or {}).get("conda-forge")
    if base := custom or environ.get("CONDA_CHANNEL_ALIAS") or options.get("channel_alias"):
        return f"{base.rstrip('/')}/conda-forge"
    import rattler  # It is slow to import, and needed only for its default channel.

    return str(rattler.Channel("conda-forge").base_url)
