"""Paths by which a stack names files of its workspace."""

import posixpath
from pathlib import Path
from typing import Annotated

from verlforge.config.fields import matching
from verlforge.core.errors import UserError

_PATH = r"//[^:\\\n]*(:[^:\\\n]+)?|[^/@:~\\\n][^:\\\n]*"
_PART = r"(?!\.+(/|:|$))[A-Za-z0-9_.+=,@~-]+"
_PARTS = f"{_PART}(/{_PART})*"
_REPOSITORY = r"@@?[A-Za-z_][A-Za-z0-9_.+~-]*"
TARGET_LABEL = f"({_REPOSITORY})?//({_PARTS}|({_PARTS})?:{_PARTS})|{_REPOSITORY}"
"""What Bazel surely accepts. One malformed label would break the targets of every image."""
SourcePath = Annotated[
    str,
    matching(
        _PATH, "a path relative to the stack's folder, or a label of this workspace such as //:FILE"
    ),
]
SourcePathOrLabel = Annotated[
    str,
    matching(
        f"{_PATH}|{TARGET_LABEL}",
        "a path relative to the stack's folder, or a label such as //FOLDER or //PACKAGE:TARGET",
    ),
]


def as_label(text: str, stack_folder: Path, where: str) -> str:
    """Returns `//` and the path from the top of the workspace, which holds in every stack."""
    path = text.replace(":", "/").lstrip("/") if text[:2] == "//" else f"{stack_folder}/{text}"
    if (path := posixpath.normpath(path)).partition("/")[0] == "..":
        raise UserError(
            f"{where}: {text} is outside the workspace.",
            "move it into the workspace, or put a symbolic link to it there.",
        )
    return "//" if path == "." else f"//{path}"


def path_of(label: str) -> Path:
    """Takes a result of `as_label`."""
    return Path(label.removeprefix("//"))


def is_label(text: str) -> bool:
    return text.startswith("//")
