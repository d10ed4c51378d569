"""Reads conda's configuration: where conda-forge is, and how to reach it."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from verlforge.core.errors import UserError, report
from verlforge.core.host.certificates import configured_path
from verlforge.core.host.conda_variables import conda_files, expanded

# Each key that is read has the types that its value may have, and an example.
_KEYS: dict[str, tuple[tuple[type, ...], str]] = {
    "channel_alias": ((str,), "URL"),
    "channels": ((list,), "[URL]"),
    "custom_channels": ((dict,), "{conda-forge: URL}"),
    "mirrored_channels": ((dict,), "{conda-forge: [URL]}"),
    "proxy_servers": ((dict,), "{https: URL}"),
    "ssl_verify": ((int, str), "PATH"),
}
_NO = ("false", "no", "off", "n", "0")
_YES = ("true", "yes", "on", "y", "1", "truststore", "<system>")


class CondaConfig:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ
        self._options: dict[str, Any] = {}
        for file in filter(os.path.isfile, conda_files(environ)):
            self._add(_read(file))
        self._add({"channels": environ.get("CONDA_CHANNELS", "").split(",")})
        for key in ("channel_alias", "ssl_verify"):
            if value := environ.get(f"CONDA_{key.upper()}"):
                self._add({key: value})

    def conda_forge(self) -> str:
        channel = self._configured_channel()
        for name in re.findall(r"\$\{(\w+)\}", channel):
            report(f"warning: conda's configuration uses ${{{name}}}, which is not set. Set it.")
        if channel:
            return channel
        import rattler  # It is slow to import, and needed only for its default channel.

        return str(rattler.Channel("conda-forge").base_url)

    def proxies(self) -> dict[str, str]:
        """Maps a scheme, or SCHEME://HOST, to its proxy."""
        servers = self._options.get("proxy_servers", {})
        return {str(key): self._text(url) for key, url in servers.items() if url}

    def verifies(self) -> bool:
        return self._ssl_verify().lower() not in _NO

    def ca_bundle(self) -> str:
        text = self._ssl_verify()
        return "" if text.lower() in _NO + _YES else configured_path(text, self._environ)

    def _ssl_verify(self) -> str:
        return self._text(self._options.get("ssl_verify", True))

    def _configured_channel(self) -> str:
        options = self._options
        if mirrors := options.get("mirrored_channels", {}).get("conda-forge"):
            return self._text(mirrors[0] if isinstance(mirrors, list) else mirrors)
        for channel in map(self._text, options["channels"]):
            if re.fullmatch(r"\w+://.*/[^/]*conda-forge[^/]*/?", channel):
                return channel
        custom = options.get("custom_channels", {}).get("conda-forge")
        base = self._text(custom or options.get("channel_alias", ""))
        return base and f"{base.rstrip('/')}/conda-forge"

    def _text(self, value: object) -> str:
        return expanded(str(value), self._environ).strip()

    def _add(self, options: Mapping[str, Any]) -> None:
        """Merges as conda does: later items come first in a list, and update a mapping."""
        for key, value in options.items():
            if isinstance(value, list):
                value = value + self._options.get(key, [])  # noqa: PLW2901
            elif isinstance(value, dict):
                value = self._options.get(key, {}) | value  # noqa: PLW2901
            self._options[key] = value


def _read(file: Path) -> dict[str, Any]:
    fix = "write it as YAML with `KEY: VALUE` lines, such as `channel_alias: URL`."
    try:
        options = dict(yaml.safe_load(file.read_bytes()) or {})
    except yaml.MarkedYAMLError as error:
        # The error's own text quotes a part of the line, which may be a part of a password.
        line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = f"conda's configuration {file}{line} cannot be read: {error.problem}."
        raise UserError(problem, f"{fix} Put quotes around a URL that holds ${{NAME}}.") from error
    except (yaml.YAMLError, TypeError, ValueError) as error:
        raise UserError(f"conda's configuration {file} cannot be read: {error}", fix) from error
    options = {key: options[key] for key in _KEYS if options.get(key) is not None}
    if isinstance(options.get("channels"), str):  # Micromamba takes one channel without a list.
        options["channels"] = [options["channels"]]
    for key, value in options.items():
        types, example = _KEYS[key]
        if not isinstance(value, types):
            raise UserError(
                f"conda's configuration {file} has the wrong kind of value under `{key}`.",
                f"write it as `{key}: {example}`.",
            )
    return options
