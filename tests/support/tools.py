"""Runs the locked programs that check our output. They can reach nothing but loopback."""

import os
import subprocess

from verlforge.core.host.settings import load_settings
from verlforge.download.toolchain.install import installed

NOBODY = 65534
AS_ORDINARY_USER = (
    [] if os.getuid() else ["unshare", f"--map-user={NOBODY}", f"--map-group={NOBODY}"]
)
"""Starts a command with no privilege, but with access to this user's files."""


def machine_variables():
    """What the installer needs to find this machine's cache and conda channel."""
    settings = load_settings()
    return settings.environment | {
        "VERLFORGE_CACHE": settings.cache_dir,
        "VERLFORGE_PYPI_INDEX": " ".join(settings.pypi_indexes),
        "VERLFORGE_CONDA_CHANNEL": settings.conda_channel,
        "VERLFORGE_DEBIAN_MIRROR": " ".join(settings.debian_mirrors),
        "SSL_CERT_FILE": settings.ca_bundle,
    }


def program(tools, name):
    """`tools` is a set of the tools' lock."""
    os.environ.update(machine_variables())
    return installed(tools) / "bin" / name


def only_loopback(server):
    """Variables that send a Go program's other requests to `server`, which refuses them."""
    variables = {"http_proxy": server.url, "https_proxy": server.url, "no_proxy": "127.0.0.1"}
    return variables | {name.upper(): value for name, value in variables.items()}


class Tool:
    def __init__(self, tools, name, folder, server, **env):
        self._path, self._folder = program(tools, name), folder
        self._env = {"HOME": str(folder), "PATH": os.defpath, **only_loopback(server), **env}

    def __call__(self, *arguments, succeeds=True):
        command = [self._path, *arguments]
        result = subprocess.run(
            command, cwd=self._folder, env=self._env, capture_output=True, text=True
        )
        assert (result.returncode == 0) == succeeds, result.stdout + result.stderr
        return result.stdout if succeeds else result.stderr
