"""Resolves conda-forge's packages with rattler."""

import asyncio
import os
from collections.abc import Sequence
from pathlib import Path

import rattler
from rattler import exceptions

from verlforge.core.errors import UserError
from verlforge.core.host.settings import HostSettings
from verlforge.core.lockfile import LockedFile
from verlforge.core.urls import without_credentials
from verlforge.download.http_clients import conda_proxy_variables
from verlforge.download.http_failures import server_fix
from verlforge.download.http_logins import with_netrc_login

_PLATFORMS = [rattler.Subdir("linux-64"), rattler.Subdir("noarch")]


class CondaResolver:
    def __init__(self, settings: HostSettings, glibc: str) -> None:
        self._channel = with_netrc_login(settings.conda_channel)
        self._gateway = rattler.Gateway(
            Path(settings.cache_dir, "repodata"), client=_client(settings)
        )
        # These describe the image, not this machine: it has no GPU and a baseline x86-64 CPU.
        self._system = [
            rattler.GenericVirtualPackage(
                rattler.PackageName(name), rattler.Version(version), rattler.BuildString(build)
            )
            for name, version, build in (
                ("__unix", "0", "0"),
                ("__linux", "5.10", "0"),
                ("__glibc", glibc, "0"),
                ("__archspec", "1", "x86_64"),
            )
        ]

    def resolve(
        self,
        requests: Sequence[str],
        origin: str,
        preferred: Sequence[LockedFile] = (),
        fixed: Sequence[LockedFile] = (),
    ) -> list[LockedFile]:
        """Resolves `requests`. A `preferred` pin moves if it must, but a `fixed` one never does."""
        try:
            records = asyncio.run(self._solve(requests, preferred, fixed))
        except (exceptions.SolverError, exceptions.InvalidMatchSpecError) as error:
            raise UserError(
                f"{origin}: `conda` cannot be satisfied: {error}",
                "correct or loosen the specs named above.",
            ) from error
        except exceptions.GatewayError as error:
            raise UserError(
                without_credentials(f"cannot read the index at {self._channel}: {error}"),
                server_fix(str(error), "VERLFORGE_CONDA_CHANNEL")
                or "set VERLFORGE_CONDA_CHANNEL to the URL of a mirror of conda-forge.",
            ) from error
        return [_locked(record) for record in records]

    async def _solve(
        self, requests: Sequence[str], preferred: Sequence[LockedFile], fixed: Sequence[LockedFile]
    ) -> list[rattler.RepoDataRecord]:
        return await rattler.solve(
            [self._channel],
            [rattler.MatchSpec(request, strict=False) for request in requests],
            gateway=self._gateway,
            platforms=_PLATFORMS,
            virtual_packages=self._system,
            locked_packages=await self._records(preferred),
            constraints=[f"{f.name} =={f.version} {f.details['build']}" for f in fixed],
        )

    async def _records(self, files: Sequence[LockedFile]) -> list[rattler.RepoDataRecord]:
        if not files:
            return []
        names = [file.name for file in files]
        found = await self._gateway.query([self._channel], _PLATFORMS, names, recursive=False)
        filenames = {file.filename for file in files}
        return [record for records in found for record in records if record.file_name in filenames]


def _client(settings: HostSettings) -> rattler.Client:
    """rattler reads its proxies and certificates from the environment when a client is made."""
    before = dict(os.environ)
    os.environ.update({"SSL_CERT_FILE": settings.ca_bundle} if settings.ca_bundle else {})
    os.environ.update(conda_proxy_variables(settings))
    try:
        if settings.conda_verifies:
            return rattler.Client()
        config = rattler.Config.from_toml("tls-no-verify = true")
        return rattler.Client.from_config(config, max_retries=0)
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


def _locked(record: rattler.RepoDataRecord) -> LockedFile:
    if not (record.sha256 and record.size):
        raise UserError(
            f"conda-forge's index has no SHA-256 for {record.file_name}.",
            f"require a newer version of {record.name.normalized} under `conda`.",
        )
    uses_python = any(dependency.split()[0] == "python" for dependency in record.depends)
    return LockedFile(
        kind="conda",
        name=record.name.normalized,
        version=str(record.version),
        path=f"{record.subdir}/{record.file_name}",
        size=record.size,
        sha256=record.sha256.hex(),
        details={"build": str(record.build), **({"needs": "python"} if uses_python else {})},
    )
