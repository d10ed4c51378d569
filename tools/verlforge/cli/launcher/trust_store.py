"""Converts a PEM bundle to a Java trust store, because the JVM ignores SSL_CERT_FILE."""

from __future__ import annotations

import base64
import hashlib
import re
import struct

# The password guards only the file's integrity, and every JDK's own store has the same.
PASSWORD = "changeit"
_JKS_HEADER = struct.pack(">II", 0xFEEDFEED, 2)
_JKS_SALT = b"Mighty Aphrodite"
_TRUSTED_CERTIFICATE = 2


def java_trust_store(bundle: str) -> bytes:
    """Writes the JKS format directly, which saves one run of keytool for each certificate."""
    blocks = re.findall(r"-----BEGIN CERTIFICATE-----(.+?)-----END", bundle, re.DOTALL)
    store = _JKS_HEADER + struct.pack(">I", len(blocks))
    for number, block in enumerate(blocks):
        certificate = base64.b64decode(block)
        store += struct.pack(">I", _TRUSTED_CERTIFICATE) + _text(f"system-{number}")
        store += struct.pack(">Q", 0) + _text("X.509")
        store += struct.pack(">I", len(certificate)) + certificate
    seal = hashlib.sha1(PASSWORD.encode("utf-16-be") + _JKS_SALT + store, usedforsecurity=False)
    return store + seal.digest()


def _text(text: str) -> bytes:
    return struct.pack(">H", len(text)) + text.encode()
