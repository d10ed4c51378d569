"""The `indexes` key of a stack: Python indexes beside the default one."""

import fnmatch
import re
from typing import Annotated
from urllib.parse import urlsplit

from packaging.utils import canonicalize_name
from pydantic import AfterValidator

from verlforge.config.fields import Url, matching
from verlforge.config.yaml_file import Model


def _index_url(text: str) -> str:
    if re.search("[?#]", text):  # The text is not shown, because a query may hold a token.
        raise ValueError("an index's URL has no ? or #; put any token into ~/.netrc")
    if "$" in text:
        raise ValueError("variables are not expanded here; VERLFORGE_MIRRORS can replace a URL")
    if not (parts := urlsplit(text)).hostname or parts.port == 0:
        raise ValueError(f"{text!a} is not a URL such as https://HOST/simple")
    return text.rstrip("/")


def _not_empty(patterns: list[str]) -> list[str]:
    if not patterns:
        raise ValueError('list the packages that come from this index, as in ["corp-*"]')
    return patterns


_Pattern = Annotated[
    str, matching(r"[A-Za-z0-9*?._-]+", "a package's name or a pattern such as 'corp-*'")
]


class Index(Model):
    url: Annotated[Url, AfterValidator(_index_url)]
    packages: Annotated[list[_Pattern], AfterValidator(_not_empty)]
    """Names, with * and ? as in a shell. Only these come from this index, and only from it."""

    def pattern_for(self, name: str) -> str | None:
        """Returns the pattern that assigns this package to the index, if there is one."""
        name = canonicalize_name(name)
        matches = (p for p in self.packages if fnmatch.fnmatchcase(name, canonicalize_name(p)))
        return next(matches, None)
