"""Finds conda's configuration files and the variables that they use. It needs no YAML library."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote

from verlforge.core.host.variables import config_home

_REFERENCE = re.compile(r"\$(\w+|\{\w+\})", re.ASCII)
_LOGIN = re.compile(r"(?<=://)[^/\s]*(?=@)")
# These find a URL's password, a token that stands alone before the @, and conda's /t/TOKEN.
_SECRET = re.compile(r"://(?:[^/\s:]*:)?([^/\s]*)@|/t/([^/\s]+)")


def conda_files(environ: Mapping[str, str]) -> list[Path]:
    """Returns conda's files in its own order, in which a later file overrides an earlier one."""
    home = Path(environ.get("HOME", "/"))
    folders = [Path("/etc/conda"), config_home(environ) / "conda", home / ".conda"]
    files = [folder / name for folder in folders for name in (".condarc", "condarc")]
    files += [home / ".condarc", home / ".mambarc"]
    return [*files, Path(environ["CONDARC"]).absolute()] if environ.get("CONDARC") else files


def expanded(text: str, environ: Mapping[str, str]) -> str:
    """Expands $NAME and ${NAME}. As in conda, a variable that is not set stays as it is written."""

    def in_login(reference: re.Match[str]) -> str:
        value = environ.get(reference[1].strip("{}"))
        return reference[0] if value is None else quote(value, safe="%:")

    text = _LOGIN.sub(lambda login: _REFERENCE.sub(in_login, login[0]), text)
    return _REFERENCE.sub(
        lambda reference: environ.get(reference[1].strip("{}"), reference[0]), text
    )


def used_variables(environ: Mapping[str, str]) -> list[str]:
    return sorted(_names_in(_text(environ)))


def secret_variables(environ: Mapping[str, str]) -> set[str]:
    """Returns the variables that give conda's files a password, a token or a URL with one."""
    text = _text(environ)
    names = _names_in(" ".join(map(" ".join, _SECRET.findall(text))))
    names |= {name for name in _names_in(text) if _SECRET.search(environ.get(name, ""))}
    # Bazel and other programs need these under their own names.
    needed = r"HOME|PATH|USER|LOGNAME|TMPDIR|(?i:(https?|all)_proxy)"
    return {name for name in names if not re.fullmatch(needed, name)}


def _names_in(text: str) -> set[str]:
    return {name.strip("{}") for name in _REFERENCE.findall(text)}


def _text(environ: Mapping[str, str]) -> str:
    files = (f for f in conda_files(environ) if os.path.isfile(f) and os.access(f, os.R_OK))
    return "\n".join(file.read_text(encoding="utf-8", errors="replace") for file in files)
