"""Runs a locked apt in a root of its own, so that every machine resolves debs alike."""

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

from verlforge.archive.python_layout import PythonLayout
from verlforge.core import process
from verlforge.core.lockfile import LockedFile
from verlforge.lock.context import LockContext
from verlforge.sandbox.sandbox import FIXED_ENVIRONMENT, Mount, Sandbox
from verlforge.sandbox.trees import package_trees

STATE = "/tmp/apt"
"""The path of `AptRoot.state` inside the sandbox."""
BROKEN_APT_FIX = (
    "run `tools/bazel run //tools:doctor`, which checks the free disk space and removes a damaged "
    "copy of apt, and then run this command again."
)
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
APT::Get::Always-Include-Phased-Updates "true";
Acquire::Languages "none";
Acquire::Retries "4";
Acquire::Check-Valid-Until "false";
"""
# Older keys, AMD's among them, certify themselves with SHA-1. We pin keys by hash, so nothing rests
# on that. An index that is signed with SHA-1 is still refused.
_SIGNATURE_POLICY = '[hash_algorithms]\nsha1.second_preimage_resistance = "always"\n'


class AptRoot:
    def __init__(self, context: LockContext, debs: Sequence[LockedFile], mirror: str) -> None:
        self.settings = settings = context.settings
        self.state = context.store.scratch()
        for folder in ("lists/partial", "cache/archives/partial", "sources"):
            (self.state / folder).mkdir(parents=True)
        (self.state / "status").touch()
        proxy = f'Acquire::http::Proxy::{urlsplit(mirror).hostname} "{settings.debian_proxy}";\n'
        (self.state / "apt.conf").write_text(_CONFIGURATION + proxy * bool(settings.debian_proxy))
        (self.state / "policy.toml").write_text(_SIGNATURE_POLICY)
        mounts = [Mount(self.state, STATE, writable=True)]
        if settings.ca_bundle:
            mounts.append(Mount(Path(settings.ca_bundle), "/etc/ssl/certs/ca-certificates.crt"))
        home = Path(settings.environment.get("HOME", "/"))
        if (netrc := Path(settings.environment.get("NETRC") or home / ".netrc")).is_file():
            mounts.append(Mount(netrc, "/etc/apt/auth.conf"))
        for url in map(urlsplit, [mirror, *settings.mirrors.values()]):
            if url.scheme == "file" and Path(url.path).is_dir():
                mounts.append(Mount(Path(url.path), url.path))
        proxies = {k.lower(): v for k, v in settings.environment.items() if "proxy" in k.lower()}
        packages = dict(zip(context.downloaded(debs), (deb.sha256 for deb in debs), strict=True))
        self._sandbox = Sandbox(
            package_trees(context.store, packages, PythonLayout()),
            env={
                **FIXED_ENVIRONMENT,
                **proxies,
                "APT_CONFIG": f"{STATE}/apt.conf",
                "APT_SEQUOIA_CRYPTO_POLICY": f"{STATE}/policy.toml",
            },
            mounts=mounts,
            network=True,
            ignore_chown=True,
        )

    def run(self, *command: str) -> process.Result:
        return self._sandbox.run(command)
