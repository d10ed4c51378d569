"""Reads a project's page on a Python package index, in its JSON or HTML form."""

from __future__ import annotations

import json
from html.parser import HTMLParser
from urllib.parse import urldefrag, urljoin

from verlforge.core.urls import filename_of
from verlforge.download.transfer import Client, TransferError

_ACCEPT = "application/vnd.pypi.simple.v1+json, text/html;q=0.1"


class _Links(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.targets: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a" and (target := dict(attrs).get("href")):
            self.targets.append(target)


def project_files(client: Client, index: str, project: str) -> dict[str, str]:
    """Maps each of the project's file names to its URL."""
    page_url, text = client.page(f"{index}/{project}/", _ACCEPT)
    try:
        targets = _targets(text)
        return {filename_of(target): urldefrag(urljoin(page_url, target)).url for target in targets}
    except (AssertionError, AttributeError, KeyError, RecursionError, TypeError, ValueError) as e:
        raise TransferError(page_url, "this is not a package index's page") from e


def _targets(text: str) -> list[str]:
    if text.lstrip().startswith("{"):
        return [file["url"] for file in json.loads(text)["files"]]
    links = _Links()
    links.feed(text)
    return links.targets
