"""Reads URLs. It waits as long as a server asks, and resumes a transfer that broke off."""

from __future__ import annotations

import logging
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar
from urllib.parse import urljoin, urlsplit
from urllib.request import url2pathname

import requests
import urllib3
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from verlforge.core.files import CHUNK_SIZE, sha256_of
from verlforge.core.urls import for_log, without_credentials
from verlforge.download.http_logins import login_for, with_login_of

RETRIES = 4
_T = TypeVar("_T")
_READ_TIMEOUT_S = 180  # A caching proxy is silent while it downloads a large file.
_ANY_SIZE = 1 << 40
_TEMPORARY_STATUSES = (408, 425, 429, *range(500, 600))
_LONGEST_RETRY_AFTER_S = 300


class TransferError(Exception):
    """A request to one URL failed. The caller may try another URL."""

    def __init__(self, url: str, cause: object, status: int | None = None) -> None:
        super().__init__(without_credentials(f"{url}: {cause}"))
        self.status = status


@dataclass(frozen=True)
class Connection:
    """What the configuration of pip or conda says about reaching their servers."""

    proxies: Mapping[str, str] = field(default_factory=dict)
    trusted_hosts: Sequence[str] = ()
    """Each is the HOST or HOST:PORT of a server whose certificate is not checked."""
    client_cert: str = ""
    verify: bool = True

    def verifies(self, url: str) -> bool:
        parts = urlsplit(url)
        trusted = (urlsplit(f"//{host}") for host in self.trusted_hosts)
        return self.verify and not any(
            host.hostname == parts.hostname and host.port in (None, parts.port or 443)
            for host in trusted
        )


class Client:
    """An HTTP session that also reads `file:` URLs."""

    def __init__(
        self,
        ca_bundle: str = "",
        proxy: str = "",
        retries: int = RETRIES,
        backoff_s: float = 1,
        patience_s: float = _READ_TIMEOUT_S,
        connection: Connection | None = None,
    ) -> None:
        self._timeout_s = (min(30, patience_s), patience_s)
        self._session = requests.Session()
        self._verify = ca_bundle or True
        self._connection = connection or Connection()
        self._proxies = {"http": proxy} if proxy else self._connection.proxies
        self._retry = retry_policy(retries, backoff_s)
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, HTTPAdapter(max_retries=self._retry))

    def page(self, url: str, accept: str) -> tuple[str, str]:
        """Returns a page's final URL and its text."""
        if local := _local_path(url):
            try:
                return url, (local / "index.html").read_text(encoding="utf-8")
            except OSError as error:
                status = 404 if isinstance(error, FileNotFoundError) else None
                raise TransferError(url, error.strerror, status) from error

        def read(response: requests.Response) -> tuple[str, str]:
            return response.url, response.content.decode("utf-8", "replace")

        return self._get(url, lambda: {"Accept": accept}, read)

    def probe(self, url: str) -> None:
        """Checks that the URL answers, without downloading what it holds."""
        if (local := _local_path(url)) is None:
            self._get(url, dict, lambda _: None)
        elif not local.exists():
            raise TransferError(url, "no such file")

    def save(
        self,
        url: str,
        target: Path,
        headers: Mapping[str, str] | None = None,
        size: int = _ANY_SIZE,
    ) -> None:
        """Downloads a URL to a file, and gives up if the server sends more than `size` bytes."""
        if local := _local_path(url):
            if not local.is_file():
                raise TransferError(url, "no such file")
            shutil.copyfile(local, target)
            return

        def ask_for_the_rest() -> dict[str, str]:
            done = target.stat().st_size
            resume = {"Range": f"bytes={done}-"} if done else {}
            return {**(headers or {}), **resume, "Accept-Encoding": "identity"}

        def append(response: requests.Response) -> None:
            resumed = response.status_code == requests.codes.partial_content
            with target.open("ab" if resumed else "wb") as output:
                for chunk in response.iter_content(CHUNK_SIZE):
                    output.write(chunk)
                    # For a file that is only a little larger, the hash gives a clearer error.
                    if output.tell() > size + CHUNK_SIZE:
                        raise TransferError(url, f"it sends more than the expected {size} bytes")

        target.write_bytes(b"")
        self._get(url, ask_for_the_rest, append)

    def save_checked(self, url: str, target: Path, size: int, sha256: str) -> None:
        """Downloads again if the body is not the expected one, as when a proxy damaged it."""
        found, headers, retry = "", dict[str, str](), self._retry
        while True:
            self.save(url, target, headers, size)
            before, found = found, sha256_of(target)
            if found == sha256:
                return
            # If the same body came twice, it is what the server really has.
            if found == before or not retry.total:
                raise TransferError(url, f"SHA-256 is {found}, the lock has {sha256}")
            headers, retry = {"Cache-Control": "no-cache"}, _after_a_pause(retry)

    def _get(
        self,
        url: str,
        headers: Callable[[], dict[str, str]],
        read: Callable[[requests.Response], _T],
    ) -> _T:
        """urllib3 retries until the headers arrive, and this loop if the body breaks off."""
        retry = self._retry
        while True:
            logging.getLogger(__name__).info(f"Requesting {for_log(url)}")
            reading = False
            try:
                with self._follow(url, headers()) as response:
                    response.raise_for_status()
                    reading = True
                    return read(response)
            except requests.RequestException as error:
                if not (reading and retry.total):
                    status = getattr(error.response, "status_code", None)
                    raise TransferError(url, failure_cause(error), status) from error
            retry = _after_a_pause(retry)

    def _follow(self, first: str, headers: Mapping[str, str]) -> requests.Response:
        """Follows redirects, because credentials and trust are decided anew for each server."""
        url = first
        try:
            for _ in range(self._session.max_redirects):
                response = self._request(url, headers)
                if not (target := self._session.get_redirect_target(response)):
                    return response
                response.close()
                url = with_login_of(first, urljoin(url, target))
        except requests.RequestException:
            raise
        except ValueError as error:
            raise requests.exceptions.InvalidURL from error
        raise requests.TooManyRedirects

    def _request(self, url: str, headers: Mapping[str, str]) -> requests.Response:
        if not (verifies := self._connection.verifies(url)):  # The user has asked for that.
            urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
        login = login_for(url)
        return self._session.get(
            url,
            headers=dict(headers),
            auth=login and requests.auth.HTTPBasicAuth(*login),
            allow_redirects=False,
            stream=True,
            timeout=self._timeout_s,
            verify=verifies and self._verify,
            cert=self._connection.client_cert or None,
            proxies=dict(self._proxies),
        )


def retry_policy(retries: int, backoff_s: float) -> Retry:
    return Retry(
        total=retries,
        other=0,  # Retrying cannot make a certificate trusted.
        backoff_factor=backoff_s,
        backoff_jitter=backoff_s,  # Parallel transfers must not all come back at once.
        status_forcelist=_TEMPORARY_STATUSES,
        raise_on_status=False,
        retry_after_max=_LONGEST_RETRY_AFTER_S,
    )


def _after_a_pause(retry: Retry) -> Retry:
    retry = retry.increment()
    retry.sleep()
    return retry


def failure_cause(error: requests.RequestException) -> str:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"HTTP {error.response.status_code}"
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return "its certificate is not trusted (SSL_CERT_FILE names the bundle to use)"
    if re.search("CERTIFICATE_REQUIRED|ALERT_(BAD_CERTIFICATE|UNKNOWN_CA)", str(error)):
        return "it requires a client certificate that it knows"
    if "timed out" in str(error):
        return "the server stopped answering"
    if isinstance(error, requests.exceptions.InvalidHeader):
        return f"the server's answer is malformed ({error})"
    if isinstance(error, ValueError):
        return "this is not an http, https or file URL"
    return f"the connection failed ({type(error).__name__})"


def _local_path(url: str) -> Path | None:
    parts = urlsplit(url)
    return Path(url2pathname(parts.path)) if parts.scheme == "file" else None
