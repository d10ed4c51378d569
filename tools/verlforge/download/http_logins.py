"""Keeps the `user:password@` of a URL with its own server, and away from every other."""

from __future__ import annotations

from urllib.parse import quote, unquote_to_bytes, urlsplit

from requests.sessions import SessionRedirectMixin
from requests.utils import get_netrc_auth


def with_login_of(source: str, url: str) -> str:
    """Gives `url` the credentials of `source`, if it has none and is on the same server.

    The rule is that of requests: the same scheme, host and port, or a move from http to https.
    """
    login, parts = urlsplit(source).netloc.rpartition("@")[0], urlsplit(url)
    # Libraries disagree on where a host with a backslash ends.
    if not login or "@" in parts.netloc or "\\" in parts.netloc or not same_server(source, url):
        return url
    return parts._replace(netloc=f"{login}@{parts.netloc}").geturl()


def same_server(source: str, url: str) -> bool:
    try:
        return not SessionRedirectMixin().should_strip_auth(source, url)  # type: ignore[no-untyped-call]
    except ValueError:  # A port is not a number. The request itself will report that.
        return False


def login_for(url: str) -> tuple[bytes, bytes] | None:
    """Returns the user and password for a URL. As in pip, its own password outranks netrc."""
    parts = urlsplit(url)
    if parts.password is None and (found := get_netrc_auth(url)):
        return found[0].encode(), found[1].encode()
    if parts.username is None:
        return None
    return unquote_to_bytes(parts.username), unquote_to_bytes(parts.password or "")


def with_netrc_login(url: str) -> str:
    """Writes netrc's credentials into a URL, for a client that does not read netrc."""
    parts = urlsplit(url)
    if parts.password is not None or not (login := login_for(url)):
        return url
    user, password = (quote(part, safe="") for part in login)
    return parts._replace(netloc=f"{user}:{password}@{parts.netloc.rpartition('@')[2]}").geturl()
