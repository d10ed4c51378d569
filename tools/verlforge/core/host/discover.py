"""Works out this machine's settings from the configuration of its own package clients."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Mapping
from pathlib import Path

from verlforge.core.errors import UserError
from verlforge.core.host.certificates import (
    CA_VARIABLES,
    ca_bundle,
    configured_path,
    if_readable,
    joined_bundle,
)
from verlforge.core.host.conda_config import CondaConfig
from verlforge.core.host.conda_variables import conda_files, used_variables
from verlforge.core.host.debian import apt_files, apt_proxy, debian_mirrors
from verlforge.core.host.pip_config import (
    PIP_VARIABLES,
    index_logins,
    pip_files,
    pip_indexes,
    pip_options,
)
from verlforge.core.host.settings import CONCEALED, URL_VARIABLES, HostSettings, cache_dir, revealed
from verlforge.core.host.variables import pairs_in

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
    *PIP_VARIABLES,
    "CONDARC",
    "CONDA_SSL_VERIFY",
    "VERLFORGE_CACHE",
    "VERLFORGE_STORE_GB",
    *URL_VARIABLES,
    *(CONCEALED + name for name in URL_VARIABLES),
)
"""The environment variables that the settings depend on, on every machine."""


def discover(environ: Mapping[str, str]) -> HostSettings:
    environ = revealed(environ)
    pip, conda = pip_options(environ), CondaConfig(environ)
    bundles = [if_readable(path, name) for name, path in _bundles(pip, conda, environ).items()]
    client_cert = configured_path(pip.get("client-cert", ""), environ)
    settings = HostSettings(
        cache_dir=str(cache_dir(environ)),
        store_limit_gb=_store_limit(environ),
        pypi_indexes=_urls(environ.get("VERLFORGE_PYPI_INDEX") or pip_indexes(pip, environ)),
        conda_channel=(environ.get("VERLFORGE_CONDA_CHANNEL") or conda.conda_forge()).rstrip("/"),
        debian_mirrors=_urls(environ.get("VERLFORGE_DEBIAN_MIRROR") or debian_mirrors()),
        debian_snapshot=environ.get("VERLFORGE_DEBIAN_SNAPSHOT", _DEBIAN_SNAPSHOT).rstrip("/"),
        debian_proxy=apt_proxy(),
        mirrors=_hub_mirror(environ) | pairs_in(environ, "VERLFORGE_MIRRORS", "URL=MIRROR"),
        ca_bundle=joined_bundle(bundles, cache_dir(environ)),
        environment={name: environ[name] for name in _PASSED_ON if name in environ},
        index_logins=index_logins(pip, environ),
        pip_proxy=_proxy_url(pip.get("proxy", "")),
        pip_trusted_hosts=pip.get("trusted-host", "").split(),
        pip_client_cert=if_readable(client_cert, "pip's `client-cert`"),
        conda_proxies={key: _proxy_url(url) for key, url in conda.proxies().items()},
        conda_verifies=conda.verifies(),
    )
    settings.log()
    return settings


def configuration_files(environ: Mapping[str, str]) -> list[Path]:
    """Returns the files, present or not, that the settings depend on."""
    environ = revealed(environ)
    pip = pip_options(environ)
    certificates = [*_bundles(pip, CondaConfig(environ), environ).values()]
    certificates.append(configured_path(pip.get("client-cert", ""), environ))
    files = [*pip_files(environ), *conda_files(environ), *apt_files()]
    return [*files, *(Path(path) for path in certificates if path)]


def configuration_variables(environ: Mapping[str, str]) -> list[str]:
    """Returns VARIABLES, and those that this machine's configuration files refer to."""
    used = used_variables(environ)
    return list(dict.fromkeys([*VARIABLES, *used, *(CONCEALED + name for name in used)]))


def _bundles(
    pip: Mapping[str, str], conda: CondaConfig, environ: Mapping[str, str]
) -> dict[str, str]:
    return {
        "SSL_CERT_FILE": ca_bundle(environ),
        "pip's `cert`": configured_path(pip.get("cert", ""), environ),
        "conda's `ssl_verify`": conda.ca_bundle(),
    }


def _proxy_url(text: str) -> str:
    """pip and conda take a proxy with no scheme, whose password no message would know to hide."""
    return f"http://{text}" if text and "://" not in text else text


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
