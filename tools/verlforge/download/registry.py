"""Reads images from a registry with crane, which knows the usual credentials."""

import dataclasses
import os
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from verlforge.core import process
from verlforge.core.host.settings import HostSettings
from verlforge.core.urls import without_credentials
from verlforge.download.http_failures import server_fix


@dataclass(frozen=True)
class Registry:
    crane: Path
    settings: HostSettings

    def digest(self, reference: str, fix: str) -> str:
        """Returns the image's digest. Of an image for several platforms, it takes x86-64."""
        return self._run(["digest", "--platform=linux/amd64"], reference, fix).strip()

    def manifest(self, reference: str, fix: str) -> str:
        return self._run(["manifest"], reference, fix)

    def save_blob(self, reference: str, target: Path, fix: str) -> None:
        with target.open("wb") as output:
            self._run(["blob"], reference, fix, output)

    def _run(
        self, command: list[str], reference: str, fix: str, output: IO[bytes] | None = None
    ) -> str:
        settings = self.settings
        env = {"PATH": os.defpath, **settings.environment}
        env |= {"SSL_CERT_FILE": settings.ca_bundle} if settings.ca_bundle else {}
        mirrored = settings.mirrored(reference)
        result = process.run([self.crane, *command, "--", mirrored], env=env, output=output)
        result = dataclasses.replace(result, stderr=without_credentials(result.stderr))
        login_fix = f"if the image is private, run `docker login REGISTRY`. Or {fix}"
        fix = server_fix(result.stderr, "VERLFORGE_MIRRORS", login_fix) or fix
        return result.check(f"cannot read {mirrored}", fix)
