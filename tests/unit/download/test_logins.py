"""Where a URL's password goes, and whose certificates are checked."""

import pytest
import requests
from hypothesis import given
from hypothesis import strategies as st

from support.server import FileServer, basic
from verlforge.core.host.settings import HostSettings
from verlforge.download.http_clients import index_url
from verlforge.download.http_logins import with_login_of
from verlforge.download.index_router import index_router
from verlforge.download.simple_index import listing
from verlforge.download.transfer import Client, Connection, TransferError


@pytest.fixture(autouse=True)
def netrc(tmp_path, monkeypatch):
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    return tmp_path / "netrc"


def logins(server):
    return [headers.get("Authorization") for _, headers in server.requests]


@pytest.mark.parametrize(
    ("url", "gets_it"),
    [
        ("https://h/f", True),
        ("https://H:443/f", True),
        ("http://h/f", False),
        ("https://h:8443/f", False),
        ("https://h.other/f", False),
        ("https://other/h", False),
        ("https://you@h/f", False),
        ("https://h:port/f", False),
    ],
)
def test_only_the_same_server_gets_the_password(url, gets_it):
    expected = url.replace("//", "//me:pw@") if gets_it else url
    assert with_login_of("https://me:pw@h/simple", url) == expected


@given(st.text("h.:@/\\#?4", max_size=8))
def test_a_link_that_gets_the_password_leads_to_the_same_host(rest):
    url = with_login_of("https://me:pw@h/simple", f"https://{rest}")
    if "me:pw" in url:
        assert requests.Request("GET", url).prepare().url.startswith("https://me:pw@h/")


def test_a_redirect_keeps_the_password_at_home_and_drops_it_elsewhere(server, tmp_path):
    with FileServer() as other:
        server.redirects = {"/a": f"{server.url}/b", "/b": f"{other.url}/c"}
        other.redirects = {"/c": "d", "/d": f"{server.url}/e"}
        server.files["/e"] = b"content"
        Client().save(server.url.replace("//", "//me:p%40ss@") + "/a", tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == b"content"
    assert (logins(server), logins(other)) == ([basic("me:p@ss")] * 3, [None] * 2)


@pytest.mark.parametrize("target", ["/a", "http://[", "file:///nothing"])
def test_a_bad_redirect_is_a_failed_transfer(server, target):
    server.redirects["/a"] = target
    with pytest.raises(TransferError):
        Client().probe(f"{server.url}/a")


@pytest.mark.parametrize(
    ("in_url", "in_netrc", "sent"),
    [("me:pw@", True, "me:pw"), ("me@", True, "me:stored"), ("token@", False, "token:")],
)
def test_a_urls_own_password_outranks_netrc(server, netrc, in_url, in_netrc, sent):
    netrc.write_text("default login me password stored" * in_netrc)
    server.files["/a"] = b""
    Client().probe(server.url.replace("//", f"//{in_url}") + "/a")
    assert logins(server) == [basic(sent)]


def test_an_index_takes_only_the_login_of_the_same_index():
    known = ["https://a:1@h/one/simple/", "https://b:2@h:443/two/simple", "https://c:3@g/three"]
    settings = HostSettings("", index_logins=known)
    assert index_url("https://h/one/simple", settings) == "https://a:1@h/one/simple"
    assert index_url("https://h/two/simple", settings) == "https://b:2@h/two/simple"
    assert index_url("https://h/three", settings) == "https://h/three"


def test_a_trusted_host_with_a_port_covers_only_that_port():
    connection = Connection(trusted_hosts=["A", "b:443", "c:8443"])
    urls = ["a:1", "b", "c:8443", "b:8443", "c", "a.other"]
    assert [connection.verifies(f"https://{url}/") for url in urls] == [False] * 3 + [True] * 3


def test_an_html_page_keeps_what_a_resolver_needs(server):
    server.files["/simple/p/"] = (
        b'<base href="/f/"><a href="p-1.zip#sha256=00" data-requires-python="&gt;3" '
        b'data-yanked="broken" data-dist-info-metadata="sha256=11">'
    )
    [file] = listing(Client(), f"{server.url}/simple", "p")
    assert file == {
        "filename": "p-1.zip",
        "url": f"{server.url}/f/p-1.zip",
        "hashes": {"sha256": "00"},
        "requires-python": ">3",
        "yanked": "broken",
        "core-metadata": True,
    }


def test_two_routers_run_at_once_and_each_needs_its_own_password():
    with index_router(lambda _: [], "a", []) as one, index_router(lambda _: [], "a", []) as two:
        assert listing(Client(), one, "p") == listing(Client(), two, "p") == []
        with pytest.raises(TransferError, match="HTTP 400"):
            listing(Client(), f"{one.partition('@')[0]}@{two.partition('@')[2]}", "p")
