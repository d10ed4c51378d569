"""Checked kinds of text that stacks and recipes share."""

from __future__ import annotations

import posixpath
import re
from typing import Annotated, Literal

from packaging.requirements import InvalidRequirement, Requirement
from pydantic import AfterValidator


def matching(pattern: str, expected: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{text!a} is not {expected}")
        return text

    return AfterValidator(check)


def _requirement(text: str) -> str:
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        raise ValueError(f"{text!a} is not a requirement such as 'ray[default]==2.54.1'") from None
    if requirement.url:
        raise ValueError(f"'{text}' has an address; name a version on the index instead")
    return str(requirement)


def _absolute_path(text: str) -> str:
    if not text.startswith(("/", "${")) or ".." in text.split("/"):
        raise ValueError(f"'{text}' is not an absolute path in the image")
    return posixpath.normpath(re.sub("^/+", "/", text))


Vendor = Literal["cpu", "rocm", "cuda"]
PythonRequirement = Annotated[str, AfterValidator(_requirement)]
ImagePath = Annotated[str, AfterValidator(_absolute_path)]
Name = Annotated[
    str, matching(r"[A-Za-z0-9][\w.-]*", "a name of letters, digits, '_', '.' and '-'")
]
Variable = Annotated[str, matching(r"[A-Za-z_]\w*", "the name of an environment variable")]
FolderFile = Annotated[
    str, matching(r"(?!.*\.\.)[\w+-][\w./+-]*", "a relative path inside the package's folder")
]
DebRequest = Annotated[
    str,
    matching(
        r"[a-z0-9][a-z0-9+.-]+(/[a-z-]+|=[\w.:+~-]+)?", "a deb's NAME, NAME/SUITE or NAME=VERSION"
    ),
]
CondaRequest = Annotated[
    str,
    matching(r"[a-z0-9_][\w.-]*([ =<>!~][\w .*=<>!~,|+-]+)?", "a conda spec such as 'python=3.12'"),
]
