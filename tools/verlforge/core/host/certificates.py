"""Finds the certificate authorities that this machine trusts."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from verlforge.core.errors import report
from verlforge.core.files import write_atomically

CA_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "PIP_CERT", "CURL_CA_BUNDLE")
_SYSTEM_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
)


def ca_bundle(environ: Mapping[str, str]) -> str:
    """Returns the path of a PEM bundle, or an empty string where the machine has none."""
    paths = [*(environ.get(name) for name in CA_VARIABLES), *_SYSTEM_BUNDLES]
    return next((os.path.abspath(path) for path in paths if path and os.path.isfile(path)), "")


def configured_path(text: str, environ: Mapping[str, str]) -> str:
    """Returns the absolute form of a path in a client's configuration, or "" for no path."""
    if text.startswith("~/"):
        text = environ.get("HOME", "") + text[1:]
    return text and os.path.abspath(text)


def if_readable(path: str, setting: str) -> str:
    """Only warns, since a build may never need the server that the certificate is for."""
    if path and not os.access(path, os.R_OK):
        report(f"warning: {setting} names {path}, which cannot be read. Correct or remove it.")
        return ""
    return path


def joined_bundle(paths: Iterable[str], cache: Path) -> str:
    """Returns one bundle with all these bundles and folders, since most clients take only one."""
    given = [Path(path) for path in paths if path]
    files = [file for p in given for file in (sorted(p.iterdir()) if p.is_dir() else [p])]
    contents = {file.read_bytes(): file for file in files if file.is_file()}
    if len(contents) < 2:
        return str(next(iter(contents.values()), ""))
    content = b"\n".join(text.removeprefix(b"\xef\xbb\xbf") for text in contents)
    bundle = cache / "certificates" / f"{hashlib.sha256(content).hexdigest()[:16]}.pem"
    if not bundle.exists():
        bundle.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(bundle, content)
    return str(bundle)
