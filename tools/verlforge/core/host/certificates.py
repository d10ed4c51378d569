"""Finds the certificate authorities that this machine trusts."""

from __future__ import annotations

import os
from collections.abc import Mapping

CA_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "PIP_CERT", "CURL_CA_BUNDLE")
_SYSTEM_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
)


def ca_bundle(environ: Mapping[str, str], configured: str | None = None) -> str:
    """Returns the path of a PEM bundle, or an empty string where the machine has none."""
    paths = [*(environ.get(name) for name in CA_VARIABLES), configured, *_SYSTEM_BUNDLES]
    return next((os.path.abspath(path) for path in paths if path and os.path.isfile(path)), "")
