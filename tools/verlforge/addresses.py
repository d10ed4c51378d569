"""What several stages need to know of a URL."""

from __future__ import annotations

import re
from urllib.parse import unquote, urlsplit


def filename_of(url: str) -> str:
    """A plus sign, as in a wheel's local version, stays one."""
    return unquote(urlsplit(url).path).rpartition("/")[2]


def without_credentials(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s]*@", "***@", text)
