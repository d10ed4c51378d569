"""Locks this repository's own tools."""

import os
import sys
from pathlib import Path

from verlforge.config.apt import Apt
from verlforge.config.definition import digest_of
from verlforge.config.fields import CondaRequest, DebRequest
from verlforge.config.lineage import LOCK_FILE
from verlforge.config.yaml_file import Format, Model, load_yaml
from verlforge.core import process
from verlforge.core.errors import report
from verlforge.core.host.settings import HostSettings
from verlforge.core.lockfile import Lock
from verlforge.download.http_clients import client_for
from verlforge.download.http_failures import server_fix
from verlforge.download.transfer import TransferError
from verlforge.lock.apt_root import AptRoot
from verlforge.lock.conda import CondaResolver
from verlforge.lock.context import LockContext, Upgrade
from verlforge.lock.debs import ESSENTIAL, DebResolver, mirror_to_resolve_with

FOLDER = Path("tools/toolchain")
TOOLS_FILE = FOLDER / "tools.yaml"
TOOLS_LOCK = FOLDER / LOCK_FILE


class DebSet(Model):
    apt: Apt
    debs: list[DebRequest]
    root: bool = False
    """Whether the set also holds everything that the debs need in order to run."""


class Tools(Model):
    format: Format
    glibc: str
    """The oldest C library that a build machine may have."""
    conda: dict[str, list[CondaRequest]]
    debian: dict[str, DebSet]

    def requested(self) -> dict[str, str]:
        return {"tools": digest_of(self.model_dump(exclude_defaults=True))}


def resolve_tools(previous: Lock, upgrade: Upgrade, context: LockContext) -> Lock:
    tools = load_yaml(TOOLS_FILE, Tools, "docs/development.md")
    conda = CondaResolver(context.settings, tools.glibc)
    sets = {
        name: conda.resolve(specs, str(TOOLS_FILE), upgrade.kept(previous.files(name)))
        for name, specs in tools.conda.items()
    }
    mirror = mirror_to_resolve_with(context.settings)
    for name, wanted in tools.debian.items():
        apt = AptRoot(context, previous.files("apt"), mirror)
        resolver = DebResolver(apt, mirror, wanted.apt, upgrade.kept(previous.files(name)))
        debs = resolver.resolve([*ESSENTIAL, *wanted.debs], str(TOOLS_FILE))
        sets[name] = [deb for deb in debs if wanted.root or deb.name in wanted.debs]
    for source in sorted(FOLDER.glob("*.in")):
        _pip_compile(source, upgrade, context.settings)
    return Lock(tools.requested(), sets)


def _pip_compile(source: Path, upgrade: Upgrade, settings: HostSettings) -> None:
    report(f"Compiling {source}")
    options = ["--quiet", "--generate-hashes", "--allow-unsafe", "--strip-extras", "--no-header"]
    options += ["--no-emit-options", "--no-config"]
    options += ["--upgrade"] * upgrade.everything
    options += [f"--upgrade-package={name}" for name in sorted(upgrade.names)]
    # This machine says only how to reach the index: its constraints must not shape the result.
    env = {name: value for name, value in os.environ.items() if not name.startswith("PIP_")}
    env |= {"PIP_CONFIG_FILE": os.devnull, "PIP_INDEX_URL": settings.pypi_indexes[0]}
    connection = {
        "PIP_CERT": settings.ca_bundle,
        "PIP_CLIENT_CERT": settings.pip_client_cert,
        "PIP_PROXY": settings.pip_proxy,
        "PIP_TRUSTED_HOST": " ".join(settings.pip_trusted_hosts),
        "REQUESTS_CA_BUNDLE": settings.ca_bundle,  # Inside pip, it outranks PIP_CERT.
    }
    env |= {name: value for name, value in connection.items() if value}
    command = [sys.executable, "-m", "piptools", "compile", *options, source.name]
    result = process.run(command, env=env, cwd=source.parent)
    if result.status != 0:
        result.check(f"pip-tools cannot resolve {source}", _pip_compile_fix(source, settings))


def _pip_compile_fix(source: Path, settings: HostSettings) -> str:
    """Asks the index itself, because pip reports a failing index as one with no such version."""
    try:
        client_for("wheel", settings, retries=0).probe(f"{settings.pypi_indexes[0]}/pip/")
    except TransferError as error:
        if fix := server_fix(str(error), "VERLFORGE_PYPI_INDEX"):
            return f"{fix} The index gave: {error}"
    return f"correct or loosen the requirements of {source} that are named above."
