"""Takes URLs and image references apart."""

from __future__ import annotations

import re
from urllib.parse import unquote, urlsplit


def filename_of(url: str) -> str:
    """Returns the decoded file name. A plus sign, as in a wheel's local version, is kept."""
    return unquote(urlsplit(url).path).rpartition("/")[2]


def without_credentials(text: str) -> str:
    """Hides `user:password@`, and the token in a conda channel's HOST/t/TOKEN/NAME."""
    text = re.sub(r"(?<=://)[^/\s]*@", "***@", text)
    return re.sub(r"(://[^/\s]+/t/)[^/\s]+(?=/)", r"\1***", text)


def for_log(text: str) -> str:
    """Hides a URL's credentials and also its query, which may hold a token or a signature."""
    return re.sub(r"(://[^?\s]*\?)\S+", r"\1***", without_credentials(text))


def repository_of(reference: str) -> str:
    """Returns an image's reference without its tag and digest."""
    host, slash, name = reference.partition("@")[0].rpartition("/")
    return host + slash + name.partition(":")[0]
