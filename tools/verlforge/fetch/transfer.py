"""Reads URLs, with retries that resume where a transfer broke off."""

from __future__ import annotations

import shutil
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit
from urllib.request import url2pathname

import requests

from verlforge.addresses import without_credentials
from verlforge.files import CHUNK_SIZE

_T = TypeVar("_T")
_PATIENCE_S = 180  # A caching proxy is silent while it fetches a large file.
_ANY = 1 << 40
_PASSING_STATUSES = (408, 425, 429)


class TransferError(Exception):
    """One address did not deliver. Another may."""

    def __init__(self, url: str, cause: object) -> None:
        super().__init__(without_credentials(f"{url}: {cause}"))


class Client:
    """An HTTP session that also reads `file:` URLs."""

    def __init__(
        self,
        ca_bundle: str = "",
        proxy: str = "",
        pauses_s: tuple[float, ...] = (1, 2, 4, 8),
        patience_s: float = _PATIENCE_S,
    ) -> None:
        self._timeout_s = (min(30, patience_s), patience_s)
        self._session = requests.Session()
        self._verify = ca_bundle or True
        self._proxies = {"http": proxy} if proxy else {}
        self._pauses_s = pauses_s

    def page(self, url: str, accept: str) -> tuple[str, str]:
        """Returns a page's final address and its text."""
        if local := _local_path(url):
            try:
                return url, (local / "index.html").read_text(encoding="utf-8")
            except OSError as error:
                raise TransferError(url, error.strerror) from error

        def read() -> tuple[str, str]:
            with self._get(url, {"Accept": accept}) as response:
                return response.url, response.content.decode("utf-8", "replace")

        return self._retry(url, read)

    def probe(self, url: str) -> None:
        """Checks that the address answers, without downloading what it holds."""
        if (local := _local_path(url)) is None:
            self._retry(url, lambda: self._get(url, {}).close())
        elif not local.exists():
            raise TransferError(url, "no such file")

    def save(
        self, url: str, target: Path, headers: Mapping[str, str] | None = None, size: int = _ANY
    ) -> None:
        """Stops a server that sends more than `size` bytes."""
        if local := _local_path(url):
            if not local.is_file():
                raise TransferError(url, "no such file")
            shutil.copyfile(local, target)
            return
        target.write_bytes(b"")
        self._retry(url, lambda: self._append(url, target, headers or {}, size))

    def _append(self, url: str, target: Path, headers: Mapping[str, str], size: int) -> None:
        done = target.stat().st_size
        resume = {"Range": f"bytes={done}-"} if done else {}
        with self._get(url, {**headers, **resume, "Accept-Encoding": "identity"}) as response:
            resumed = response.status_code == requests.codes.partial_content
            with target.open("ab" if resumed else "wb") as output:
                for chunk in response.iter_content(CHUNK_SIZE):
                    output.write(chunk)
                    # A file that is only a little off is better told by its hash.
                    if output.tell() > size + CHUNK_SIZE:
                        raise TransferError(url, f"it sends more than the expected {size} bytes")

    def _get(self, url: str, headers: Mapping[str, str]) -> requests.Response:
        response = self._session.get(
            url,
            headers=dict(headers),
            stream=True,
            timeout=self._timeout_s,
            verify=self._verify,
            proxies=dict(self._proxies),
        )
        response.raise_for_status()
        return response

    def _retry(self, url: str, attempt: Callable[[], _T]) -> _T:
        pauses = list(self._pauses_s)
        while True:
            try:
                return attempt()
            except requests.RequestException as error:
                cause, may_pass = _diagnose(error)
                if not (may_pass and pauses):
                    raise TransferError(url, cause) from error
                time.sleep(pauses.pop(0))


def _diagnose(error: requests.RequestException) -> tuple[str, bool]:
    """Says what went wrong, and whether trying again may help."""
    if isinstance(error, requests.HTTPError) and error.response is not None:
        status = error.response.status_code
        return f"HTTP {status}", status >= 500 or status in _PASSING_STATUSES
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return "its certificate is not trusted (SSL_CERT_FILE names the bundle to use)", False
    if "timed out" in str(error):
        return "the server stopped answering", True
    if isinstance(error, ValueError):
        return "this is not an http, https or file address", False
    return f"the connection failed ({type(error).__name__})", True


def _local_path(url: str) -> Path | None:
    parts = urlsplit(url)
    return Path(url2pathname(parts.path)) if parts.scheme == "file" else None
