"""The Python indexes of one stack, as uv and the lock see them."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from packaging.utils import InvalidWheelFilename, canonicalize_name

from verlforge.config.indexes import Index
from verlforge.core.errors import UserError, report
from verlforge.core.files import sha256_of
from verlforge.core.host.settings import HostSettings
from verlforge.core.lockfile import LockedFile
from verlforge.core.urls import filename_of, without_credentials
from verlforge.download.http_clients import client_for, index_url
from verlforge.download.http_failures import server_fix
from verlforge.download.index_router import HOST, index_router
from verlforge.download.simple_index import listing, project_files
from verlforge.download.transfer import TransferError
from verlforge.lock.context import LockContext

_NOT_FOUND = re.compile(
    r"([\w.-]+)(?:\[\S*\])? was not found in the (?:package registry|provided)"
    r"|there are no versions of ([\w.-]+)|`([\w.-]+)` was found on"
)
_NO_SUCH_VERSION = re.compile(r"there is no version of ([\w.-]+)")
_FILES_SHOWN = 3


@dataclass(frozen=True)
class _Source:
    """An index. Only one of the stack's own has a `name` and a `declared` URL."""

    url: str
    """This machine's URL of the index, which may hold credentials."""
    name: str = ""
    declared: str = ""

    @property
    def variable(self) -> str:
        return "VERLFORGE_MIRRORS" if self.name else "VERLFORGE_PYPI_INDEX"

    @property
    def title(self) -> str:
        return f"the index `{self.name}`" if self.name else "the index"


class PythonIndexes:
    def __init__(self, context: LockContext, declared: Mapping[str, Index]) -> None:
        self._context, self._declared = context, declared
        self._client = client_for("wheel", context.settings)
        self._default = _Source(context.settings.pypi_indexes[0])
        self._own = {
            name: _Source(index_url(index.url, context.settings), name, index.url)
            for name, index in declared.items()
        }
        self._failures: list[UserError] = []
        self._offered: dict[str, list[dict[str, Any]]] = {}
        """The files that the stack's own indexes have shown uv, by package."""
        self._hashed: dict[str, LockedFile] = {}
        # Several files of one package may be pinned in a row.
        self._files = functools.lru_cache(1)(functools.partial(project_files, self._client))

    @contextlib.contextmanager
    def uv_environment(self) -> Iterator[dict[str, str]]:
        """Gives the variables with which uv reaches the indexes while the block runs."""
        env = _connection_variables(self._context.settings)
        env |= {"UV_DEFAULT_INDEX": self._default.url, "UV_HTTP_TIMEOUT": "180"}
        if not self._declared:
            yield env
            return
        self._failures.clear()
        identity = " ".join(sorted(index.url for index in self._declared.values()))
        direct = ",".join(filter(None, [env.get("no_proxy") or env.get("NO_PROXY"), HOST]))
        with index_router(self._listing, identity, self._failures) as router:
            env |= {"UV_INDEX": router, "UV_INDEX_STRATEGY": "first-index"}
            yield env | {"no_proxy": direct, "NO_PROXY": direct}

    def raise_server_failure(self, output: str, origin: str) -> None:
        """Raises if the output of a uv that failed shows that an index is at fault."""
        if self._failures:
            first = self._failures[0]
            raise UserError(f"{origin}: {first.problem}", first.fix) from first
        # uv reaches the stack's own indexes only for their files.
        hosts = {_host_of(source.url): source for source in [*self._own.values(), self._default]}
        named = (source for host, source in hosts.items() if host and host in output)
        if fix := server_fix(output, next(named, self._default).variable):
            shown = without_credentials(output.strip())
            raise UserError(f"{origin}: uv cannot read the Python index:\n{shown}", fix)

    def advice(self, output: str) -> str:
        """Returns what to add to the fix when uv has found no solution, or an empty text."""
        lines, text = [], " ".join(output.split())
        own = [name for name in _NO_SUCH_VERSION.findall(text) if name in self._offered]
        for name in dict.fromkeys([*map("".join, _NOT_FOUND.findall(text)), *own]):
            if (source := self._source_of(name)).name:
                lines.append(
                    f"`indexes` allows {name} only from {source.title}, {source.declared}. "
                    + _summary(self._offered.get(name, []))
                )
            else:
                lines.append(
                    f"If {name} is on another index, list it in that index's `packages` under "
                    "`indexes`, as docs/indexes.md shows. Locking never reads pip's extra indexes."
                )
        return "".join(f"\n    {line}" for line in lines)

    def still_serves(self, pin: LockedFile) -> bool:
        """Says whether an earlier pin came from the index that its package must now come from."""
        if "url" in pin.details:
            return False
        return pin.details.get("index", "") == self._source_of(pin.name).declared

    def supply_hashes(
        self, versions: Mapping[str, str], pins: Iterable[LockedFile], fits: Callable[[str], bool]
    ) -> None:
        """Finds the hashes that the stack's own indexes omit for the wheels of these versions.

        uv would otherwise download each such wheel on every run, silently and even if it is pinned.
        """
        self._hashed = {pin.filename: pin for pin in pins if self.still_serves(pin)}
        for name, version in versions.items():
            for file in self._offered.get(name, ()):
                filename = filename_of(file["url"])
                if file["hashes"] or filename in self._hashed or f"-{version}-" not in filename:
                    continue
                with contextlib.suppress(InvalidWheelFilename):
                    if fits(filename):
                        report(f"Downloading {filename}, because its index lists no hash for it")
                        self._hashed[filename] = self.locked("wheel", name, version, file)

    def sdist(self, name: str, version: str, origin: str) -> LockedFile:
        source = self._source_of(name)
        try:
            files = self._files(source.url, canonicalize_name(name))
        except TransferError as error:
            fix = server_fix(str(error), source.variable) or (
                "check the name in `source.sdist`, and which index the stack's `indexes` gives it."
            )
            raise UserError(f"{origin}: cannot look up {name}: {error}", fix) from error
        for filename, url in sorted(files.items()):
            if filename.endswith((f"-{version}.tar.gz", f"-{version}.zip")):
                return self.locked("sdist", name, version, {"url": url})
        raise UserError(
            f"{origin}: {source.title} has no sdist of {name} {version}.",
            "set `source.sdist` to a release that has one, or use `source.git`.",
        )

    def locked(self, kind: str, name: str, version: str, file: Mapping[str, Any]) -> LockedFile:
        """Pins a file that uv chose. `file` is its table in a pylock.toml."""
        source, filename = self._source_of(name), filename_of(file["url"])
        size, sha256 = file.get("size"), file.get("hashes", {}).get("sha256")
        if not (size and sha256):  # Not every index lists them.
            copy = self._download(source, name, filename)
            size, sha256 = copy.stat().st_size, sha256 or sha256_of(copy)
            copy.unlink()
        details = {"index": source.declared} if source.declared else {}
        return LockedFile(kind, name, version, f"{name}/{filename}", size, sha256, details)

    @functools.cached_property
    def _scratch(self) -> Path:
        """All downloads share this folder, because each scratch folder holds a file open."""
        return self._context.store.scratch()

    def _download(self, source: _Source, name: str, filename: str) -> Path:
        try:
            if not (url := self._files(source.url, canonicalize_name(name)).get(filename)):
                raise TransferError(source.url, "the index no longer lists the file")
            self._client.save(url, copy := self._scratch / filename)
        except TransferError as error:
            fix = server_fix(str(error), source.variable) or (
                f"the index lists a file that it lacks. Pin another version of {name}, or "
                f"set {source.variable} to another index."
            )
            raise UserError(f"cannot download {filename}: {error}", fix) from error
        return copy

    def _source_of(self, package: str) -> _Source:
        patterns = {name: index.pattern_for(package) for name, index in self._declared.items()}
        matches = {name: pattern for name, pattern in patterns.items() if pattern}
        if len(matches) > 1:
            both = " and ".join(f"'{pattern}' of `{name}`" for name, pattern in matches.items())
            raise UserError(
                f"{package} matches more than one of the stack's `indexes`: {both}.",
                "narrow their `packages`, so that each package matches only one index.",
            )
        return next((self._own[name] for name in matches), self._default)

    def _listing(self, package: str) -> list[dict[str, Any]] | None:
        if not (source := self._source_of(package)).name:
            return None
        try:
            files = listing(self._client, source.url, package)
        except TransferError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                self._offered[package] = []
                return []  # A page with no files keeps uv from asking the default index.
            raise UserError(
                f"cannot look up {package} on {source.title}: {error}",
                server_fix(str(error), source.variable)
                or f"correct `indexes.{source.name}.url`. It usually ends in /simple.",
            ) from error
        self._offered[package] = files
        return [self._with_hash(file) for file in files]

    def _with_hash(self, file: dict[str, Any]) -> dict[str, Any]:
        if file["hashes"] or not (known := self._hashed.get(filename_of(file["url"]))):
            return file
        return file | {"size": known.size, "hashes": {"sha256": known.sha256}}


def _summary(files: list[dict[str, Any]]) -> str:
    """A file's name shows its local version, Python and glibc, any of which may not fit."""
    if not (filenames := [filename_of(file["url"]) for file in files]):
        return "It has no file of that package."
    others = f" and {len(filenames) - _FILES_SHOWN} more" * (len(filenames) > _FILES_SHOWN)
    return f"It has {', '.join(filenames[-_FILES_SHOWN:])}{others}."


def _host_of(url: str) -> str:
    return urlsplit(url).netloc.rpartition("@")[2]


def _connection_variables(settings: HostSettings) -> dict[str, str]:
    """Gives uv the proxy and the certificates that pip would use."""
    env = dict(settings.environment)
    if settings.pip_proxy:  # As in pip, it replaces all the proxy variables.
        env = {name: value for name, value in env.items() if not name.lower().endswith("_proxy")}
    of_pip = {
        "http_proxy": settings.pip_proxy,
        "https_proxy": settings.pip_proxy,
        "SSL_CERT_FILE": settings.ca_bundle,
        "SSL_CLIENT_CERT": settings.pip_client_cert,
        "UV_INSECURE_HOST": " ".join(settings.pip_trusted_hosts),
    }
    return env | {name: value for name, value in of_pip.items() if value}
