"""The Python indexes of one stack, as uv and the lock see them."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from verlforge.config.indexes import Index
from verlforge.core.errors import UserError
from verlforge.core.files import sha256_of
from verlforge.core.lockfile import LockedFile
from verlforge.core.urls import filename_of
from verlforge.download.http_failures import server_fix
from verlforge.download.simple_index import project_files
from verlforge.download.transfer import Client, TransferError
from verlforge.lock.context import LockContext

_INDEX_VARIABLE = "VERLFORGE_PYPI_INDEX"


class PythonIndexes:
    def __init__(self, context: LockContext, declared: Mapping[str, Index]) -> None:
        self._context, self._declared = context, declared
        self._client = Client(context.settings.ca_bundle)
        self._index = context.settings.pypi_indexes[0]

    @contextlib.contextmanager
    def uv_environment(self) -> Iterator[dict[str, str]]:
        """Gives the variables with which uv reaches the indexes while the block runs."""
        settings = self._context.settings
        yield {
            **settings.environment,
            **({"SSL_CERT_FILE": settings.ca_bundle} if settings.ca_bundle else {}),
            "UV_DEFAULT_INDEX": self._index,
            "UV_HTTP_TIMEOUT": "180",
        }

    def raise_server_failure(self, output: str, origin: str) -> None:
        """Raises if the output of a uv that failed shows that an index is at fault."""
        if fix := server_fix(output, _INDEX_VARIABLE):
            raise UserError(f"{origin}: uv cannot read the Python index:\n{output.strip()}", fix)

    def still_serves(self, pin: LockedFile) -> bool:
        """Says whether an earlier pin came from the index that its package must now come from."""
        return "url" not in pin.details

    def sdist(self, name: str, version: str, origin: str) -> LockedFile:
        try:
            files = project_files(self._client, self._index, name)
        except TransferError as error:
            fix = server_fix(str(error), _INDEX_VARIABLE) or "check the name in `source.sdist`."
            raise UserError(f"{origin}: cannot look up {name}: {error}", fix) from error
        for filename, url in sorted(files.items()):
            if filename.endswith((f"-{version}.tar.gz", f"-{version}.zip")):
                return self.locked("sdist", name, version, {"url": url})
        raise UserError(
            f"{origin}: the index has no sdist of {name} {version}.",
            "set `source.sdist` to a release that has one, or use `source.git`.",
        )

    def locked(self, kind: str, name: str, version: str, file: Mapping[str, Any]) -> LockedFile:
        """Pins a file that uv chose. `file` is its table in a pylock.toml."""
        filename = filename_of(file["url"])
        size, sha256 = file.get("size"), file.get("hashes", {}).get("sha256")
        if not (size and sha256):  # Not every index lists them.
            copy = self._context.store.scratch() / filename
            try:
                self._client.save(project_files(self._client, self._index, name)[filename], copy)
            except TransferError as error:
                fix = server_fix(str(error), _INDEX_VARIABLE) or (
                    f"the index lists a file that it lacks. Pin another version of {name}, or "
                    f"set {_INDEX_VARIABLE} to another index."
                )
                raise UserError(f"cannot download {filename}: {error}", fix) from error
            size, sha256 = copy.stat().st_size, sha256 or sha256_of(copy)
            copy.unlink()
        return LockedFile(kind, name, version, f"{name}/{filename}", size, sha256)
