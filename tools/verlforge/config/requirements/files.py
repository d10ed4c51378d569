"""Finds and reads files inside the workspace, and lets Bazel watch each one."""

import json
import posixpath
from pathlib import Path

from verlforge.config import workspace
from verlforge.core.errors import UserError


def is_inside(path: Path) -> bool:
    return not path.is_absolute() and normalised(path).parts[:1] != ("..",)


def normalised(path: Path) -> Path:
    """Removes `..` without following links, because the workspace may be a folder of links."""
    return Path(posixpath.normpath(path))


def inside(path: Path, origin: str) -> Path:
    """Returns the normalised path, which must not leave the workspace."""
    if not is_inside(path):
        raise UserError(
            f"{origin}: {path} is not a relative path inside the workspace.",
            "move it into the workspace, and name it by a relative path.",
        )
    return normalised(path)


def exists(file: Path) -> bool:
    # Unlike Path.is_file, this does not raise for a name that is too long.
    return str(file).isprintable() and posixpath.isfile(workspace.watched(file))


def read_text(file: Path, origin: str) -> str:
    """Reads UTF-8, or the UTF-16 that PowerShell writes. Every line then ends with a line feed."""
    if not exists(file):
        raise UserError(
            f"{origin}: there is no file {str(file)!r}.", "correct the path, or create the file."
        )
    content = file.read_bytes()
    # A stray byte in a comment does no harm, and one in a requirement makes it invalid.
    text = content.decode(json.detect_encoding(content), errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")
