"""What several stages need to know of a URL or an image's reference."""

from __future__ import annotations

import re
from urllib.parse import unquote, urlsplit


def filename_of(url: str) -> str:
    """A plus sign, as in a wheel's local version, stays one."""
    return unquote(urlsplit(url).path).rpartition("/")[2]


def without_credentials(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s]*@", "***@", text)


def repository_of(reference: str) -> str:
    """An image's reference without its tag and digest."""
    host, slash, name = reference.partition("@")[0].rpartition("/")
    return host + slash + name.partition(":")[0]
