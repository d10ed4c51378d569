"""Recognises a server's failure in an error text, so that the fix suits the real cause."""

from __future__ import annotations

import re


def _status(codes: str) -> str:
    """Returns a pattern for these HTTP statuses as our own client and the resolvers print them."""
    return rf"(HTTP|error|status code|too many)\W{{1,3}}({codes})\b|\s({codes}) +[A-Z][a-z]"


_UNTRUSTED = r"(?i)certificate.{0,40}(verif|not trusted|unknown)|(peer|SSL) certificate"
_NO_CLIENT_CERT = r"requires a client certificate|CertificateRequired|CERTIFICATE_REQUIRED"
_REFUSED = _status("401|403") + r"|\(40[13] |UNAUTHORIZED|DENIED|read Username|\(publickey"
_BROKEN = _status(r"408|429|5\d\d")
_UNREACHABLE = (
    r"(?i)connection (failed|refused|reset)|connect ?error|(not|failed to|unable to) connect"
    r"|not resolve|failure resolving|dns error|no such host|timed out|stopped answering"
    r"|error sending request|network is unreachable"
)


def server_fix(output: str, variable: str, login_fix: str = "") -> str | None:
    """Returns the fix if `output` shows that a server failed, or None if the request was at fault.

    `variable` is the environment variable that names a mirror of the server.
    """
    if re.search(_NO_CLIENT_CERT, output):
        return (
            "for a Python index, set pip's `client-cert` to a file with your certificate and key."
        )
    if re.search(_UNTRUSTED, output):
        return "set SSL_CERT_FILE to a bundle with the authority that signed the server's key."
    if re.search(_REFUSED, output):
        return login_fix or f"put your credentials into ~/.netrc, or into the URL in {variable}."
    if re.search(_BROKEN, output):
        return f"try again later, since the server is failing, or set {variable} to a mirror."
    if re.search(_UNREACHABLE, output):
        return f"check the network and https_proxy, or set {variable} to a mirror that you reach."
    return None
