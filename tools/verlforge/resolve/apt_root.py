"""A locked apt in a root of its own, so that every host resolves debs alike."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

from verlforge import process
from verlforge.lockfile import LockedFile
from verlforge.resolve.workbench import Workbench
from verlforge.root.sandbox import FIXED_ENVIRONMENT, Mount, Sandbox
from verlforge.root.trees import package_trees
from verlforge.unpack.python_layout import PythonLayout

STATE = "/tmp/apt"
"""Where apt sees `AptRoot.state`."""
_CONFIGURATION = f"""\
Dir::State "{STATE}";
Dir::State::status "{STATE}/status";
Dir::Cache "{STATE}/cache";
Dir::Etc::sourceparts "{STATE}/sources";
Dir::Etc::preferences "{STATE}/preferences";
APT::Sandbox::User "root";
APT::Install-Recommends "false";
APT::Solver "3.0";
APT::Solver::Strict-Pinning "false";
APT::Update::Error-Mode "any";
Acquire::Languages "none";
Acquire::Retries "4";
Acquire::Check-Valid-Until "false";
"""


class AptRoot:
    def __init__(self, bench: Workbench, debs: Sequence[LockedFile], mirror: str) -> None:
        settings = bench.settings
        self.state = bench.store.scratch()
        for folder in ("lists/partial", "cache/archives/partial", "sources"):
            (self.state / folder).mkdir(parents=True)
        (self.state / "status").touch()
        proxy = f'Acquire::http::Proxy "{settings.debian_proxy}";\n' * bool(settings.debian_proxy)
        (self.state / "apt.conf").write_text(_CONFIGURATION + proxy)
        mounts = [Mount(self.state, STATE, writable=True)]
        if settings.ca_bundle:
            mounts.append(Mount(Path(settings.ca_bundle), "/etc/ssl/certs/ca-certificates.crt"))
        if (address := urlsplit(mirror)).scheme == "file":
            mounts.append(Mount(Path(address.path), address.path))
        proxies = {k.lower(): v for k, v in settings.environment.items() if "proxy" in k.lower()}
        packages = dict(zip(bench.downloaded(debs), (deb.sha256 for deb in debs), strict=True))
        self._sandbox = Sandbox(
            package_trees(bench.store, packages, PythonLayout()),
            env={**FIXED_ENVIRONMENT, **proxies, "APT_CONFIG": f"{STATE}/apt.conf"},
            mounts=mounts,
            network=True,
            ignore_chown=True,
        )

    def run(self, *command: str) -> process.Result:
        return self._sandbox.run(command)
