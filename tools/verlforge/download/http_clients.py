"""Makes clients that reach each kind of server the way that pip, conda or apt would."""

from __future__ import annotations

from urllib.parse import urlsplit

from requests.utils import select_proxy

from verlforge.core.host.settings import HostSettings
from verlforge.download.http_logins import same_server, with_login_of
from verlforge.download.transfer import RETRIES, Client, Connection


def client_for(kind: str, settings: HostSettings, retries: int = RETRIES) -> Client:
    """Returns the client for a kind of locked file, and for the index that lists such files."""
    connection = Connection()
    if kind in ("wheel", "sdist"):
        proxies = dict.fromkeys(("http", "https"), settings.pip_proxy) if settings.pip_proxy else {}
        connection = Connection(proxies, settings.pip_trusted_hosts, settings.pip_client_cert)
    elif kind == "conda":
        connection = Connection(settings.conda_proxies, verify=settings.conda_verifies)
    return Client(settings.ca_bundle, retries=retries, connection=connection)


def conda_proxy_variables(settings: HostSettings) -> dict[str, str]:
    """Returns the variables that send another client through conda's proxy for the channel."""
    if not (proxy := select_proxy(settings.conda_channel, settings.conda_proxies)):
        return {}
    variables = {"http_proxy": proxy, "https_proxy": proxy, "no_proxy": ""}
    return variables | {name.upper(): value for name, value in variables.items()}


def index_url(declared: str, settings: HostSettings) -> str:
    """Returns the URL, with any credentials, at which this machine reads an index of a stack."""
    url = settings.mirrored(f"{declared}/").rstrip("/")
    for known in [*settings.pypi_indexes, *settings.index_logins]:
        if same_server(known, url) and urlsplit(known).path.rstrip("/") == urlsplit(url).path:
            url = with_login_of(known, url)
    return url
