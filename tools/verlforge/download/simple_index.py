"""Reads a project's page on a Python package index, in its JSON or HTML form."""

from __future__ import annotations

import json
from html.parser import HTMLParser
from typing import Any
from urllib.parse import urldefrag, urljoin

from verlforge.core.urls import filename_of
from verlforge.download.http_logins import with_login_of
from verlforge.download.transfer import Client, TransferError

JSON_FORM = "application/vnd.pypi.simple.v1+json"
_ACCEPT = f"{JSON_FORM}, text/html;q=0.1"


class _Links(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.files: list[dict[str, Any]] = []
        self._base = ""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = {name: value or "" for name, value in attrs}
        if tag == "base":
            self._base = self._base or given.get("href", "")
        elif tag == "a" and (target := given.get("href")):
            url, fragment = urldefrag(urljoin(self._base, target))
            metadata = given.get("data-core-metadata", given.get("data-dist-info-metadata"))
            self.files.append(
                {
                    "url": url,
                    "hashes": _hashes(fragment),
                    "requires-python": given.get("data-requires-python"),
                    "yanked": given.get("data-yanked") or "data-yanked" in given,
                    "core-metadata": metadata not in (None, "false"),
                }
            )


def _hashes(fragment: str) -> dict[str, str]:
    algorithm, _, digest = fragment.partition("=")
    return {algorithm: digest} if digest else {}


def project_files(client: Client, index: str, project: str) -> dict[str, str]:
    """Maps each of the project's file names to its URL."""
    return {filename_of(file["url"]): file["url"] for file in listing(client, index, project)}


def listing(client: Client, index: str, project: str) -> list[dict[str, Any]]:
    """Returns the project's files in the JSON form of PEP 691, each with an absolute URL.

    A URL on the index's own server has the index's credentials.
    """
    page_url, text = client.page(f"{index}/{project}/", _ACCEPT)
    try:
        files = []
        for file in _files(text):
            url = with_login_of(index, urldefrag(urljoin(page_url, file["url"])).url)
            files.append({"filename": filename_of(url), "hashes": {}, **file, "url": url})
    except (AssertionError, AttributeError, KeyError, RecursionError, TypeError, ValueError) as e:
        raise TransferError(page_url, "this is not a package index's page") from e
    return files


def _files(text: str) -> Any:
    if text.lstrip().startswith("{"):
        return json.loads(text)["files"]
    links = _Links()
    links.feed(text)
    return links.files
