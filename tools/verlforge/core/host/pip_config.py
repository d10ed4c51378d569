"""Reads pip's configuration, and the variables that name uv's indexes."""

from __future__ import annotations

import configparser
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path

from verlforge.core import process
from verlforge.core.errors import UserError
from verlforge.core.host.variables import config_home
from verlforge.core.urls import without_credentials

_KEYS = ("index-url", "extra-index-url", "proxy", "trusted-host", "cert", "client-cert")
PIP_VARIABLES = {"PIP_" + key.upper().replace("-", "_"): key for key in _KEYS}
_UV_DEFAULT = ("UV_DEFAULT_INDEX", "UV_INDEX_URL")
_UV_OTHERS = ("UV_INDEX", "UV_EXTRA_INDEX_URL")


def pip_files(environ: Mapping[str, str]) -> list[Path]:
    """Returns pip's files in its own order, in which a later file overrides an earlier one."""
    chosen = environ.get("PIP_CONFIG_FILE")
    if chosen == os.devnull:
        return []
    folders = (environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")
    system = [*(Path(folder, "pip/pip.conf") for folder in folders), Path("/etc/pip.conf")]
    if chosen and os.path.exists(chosen):
        return [*system, Path(chosen).absolute()]
    legacy = Path(environ.get("HOME", "/"), ".pip/pip.conf")
    return [*system, legacy, config_home(environ) / "pip/pip.conf"]


def pip_options(environ: Mapping[str, str]) -> dict[str, str]:
    """Returns the options of `pip install`, from pip's files and variables."""
    parser = configparser.RawConfigParser()
    for file in pip_files(environ):
        try:
            parser.read(file, encoding="utf-8-sig")
        except (configparser.Error, UnicodeDecodeError) as error:
            raise UserError(
                f"pip's configuration {file} cannot be read: {without_credentials(str(error))}",
                "save it as UTF-8, with a line `[global]` and each `KEY = VALUE` once below it.",
            ) from error
    options = {
        key.replace("_", "-"): value.strip()
        for section in ("global", "install")
        if parser.has_section(section)
        for key, value in parser.items(section)
    }
    return options | {
        key: environ[name] for name, key in PIP_VARIABLES.items() if environ.get(name)
    }


def index_in_variables(environ: Mapping[str, str]) -> str:
    """Returns the default index if pip's or uv's variables name one. They outrank pip's files."""
    return environ.get("PIP_INDEX_URL") or next(iter(_uv_urls(environ, _UV_DEFAULT)), "")


def pip_indexes(options: Mapping[str, str], environ: Mapping[str, str]) -> str:
    """Returns the default index and then pip's extra ones, separated by spaces."""
    index = index_in_variables(environ) or options.get("index-url") or _pip_default_index()
    return f"{index} {options.get('extra-index-url', '')}"


def index_logins(options: Mapping[str, str], environ: Mapping[str, str]) -> list[str]:
    """Returns each URL with credentials that pip or uv has for an index."""
    urls = f"{options.get('index-url', '')} {options.get('extra-index-url', '')}".split()
    return [url for url in [*urls, *_uv_urls(environ, _UV_DEFAULT + _UV_OTHERS)] if "@" in url]


def _uv_urls(environ: Mapping[str, str], variables: tuple[str, ...]) -> list[str]:
    words = (word for name in variables for word in environ.get(name, "").split())
    return [re.sub(r"^[\w.-]+=", "", word) for word in words]  # uv also takes NAME=URL.


def _pip_default_index() -> str:
    # A child process asks, because importing pip changes the settings of logging and warnings.
    script = "from pip._internal.models.index import PyPI; print(PyPI.simple_url)"
    fix = "set VERLFORGE_PYPI_INDEX to the index's URL."
    answer = process.run([sys.executable, "-c", script])
    return answer.check("cannot ask pip for its default index", fix).strip()
