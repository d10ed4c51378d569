"""The headers with which Bazel logs in to a remote cache or executor.

They are kept in a file, since Bazel copies its flags and environment into logs and build events.
"""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

from verlforge.core.errors import UserError

VARIABLE = "VERLFORGE_REMOTE_HEADERS"
_DEFAULT_PORTS = {"grpc": 80, "grpcs": 443, "http": 80, "https": 443}
_LINE = re.compile(r"([a-z0-9.-]+)(?::(\d+))?\s+([\w-]+)\s*:\s*([ -~]+)", re.ASCII | re.IGNORECASE)


def headers_for(url: str, environ: Mapping[str, str]) -> dict[str, list[str]]:
    """Returns only the headers listed for this URL's host, so that no other server sees them."""
    file = _file(environ)
    wanted, headers = urlsplit(url), dict[str, list[str]]()
    wanted_port = wanted.port or _DEFAULT_PORTS.get(wanted.scheme)
    text = file.read_text(encoding="utf-8-sig", errors="replace") if file else ""
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if not line or line.startswith("#"):
            continue
        if not (match := _LINE.fullmatch(line)):
            raise UserError(  # The line itself is a secret.
                f"{file}:{number}: this is not HOST NAME: VALUE in plain ASCII.",
                "write it as in `cache.example Authorization: Bearer TOKEN`.",
            )
        host, port, name, value = match.groups()
        if host.lower() == wanted.hostname and (not port or int(port) == wanted_port):
            headers.setdefault(name, []).append(value)
    return headers


def _file(environ: Mapping[str, str]) -> Path | None:
    if chosen := environ.get(VARIABLE):
        if not os.path.isfile(chosen):
            raise UserError(f"{VARIABLE} names no file.", "give the file's path, not its content.")
        return Path(chosen)
    default = Path(environ.get("HOME", "/"), ".config/verlforge/remote-headers")
    return default if os.path.isfile(default) else None


def answer_bazel() -> None:
    if sys.argv[1:] != ["get"]:
        raise UserError(
            "this is a credential helper, which Bazel runs.",
            "pass its path to Bazel's --credential_helper, as docs/remote.md shows.",
        )
    print(json.dumps({"headers": headers_for(json.load(sys.stdin)["uri"], os.environ)}))
