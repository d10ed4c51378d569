"""Paths by which a stack names files of its workspace."""

import posixpath
from pathlib import Path
from typing import Annotated

from verlforge.config.fields import matching
from verlforge.core.errors import UserError

SourcePath = Annotated[
    str,
    matching(
        r"//[^:\\\n]*(:[^:\\\n]+)?|[^/@:~\\\n][^:\\\n]*",
        "a path relative to the stack's folder, or a label of this workspace such as //:FILE",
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
