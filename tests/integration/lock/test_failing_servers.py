"""Each real client, against a server on loopback that fails. The fix must suit the cause."""

import logging
import os
import socket

import pytest

from support.packages import locked
from verlforge.core.errors import UserError
from verlforge.core.host.settings import HostSettings
from verlforge.download.git import GitTree
from verlforge.download.http_files import download_file
from verlforge.download.hub import Hub
from verlforge.lock.conda import CondaResolver
from verlforge.lock.context import LockContext, Upgrade
from verlforge.lock.indexes import PythonIndexes
from verlforge.lock.toolchain import _pip_compile
from verlforge.lock.urls import UrlResolver
from verlforge.lock.uv import Uv
from verlforge.lock.wheels import WheelRequest, WheelResolver


def wheels(context):
    return WheelResolver(Uv(context, PythonIndexes(context, {}), "3.12", "2.36"))


def pip_tools(context, url):
    (source := context.store.scratch() / "a.in").write_text("a\n")
    _pip_compile(source, Upgrade(), context.settings)


def download(context, url):
    download_file(locked("a"), context.store.scratch() / "a", context.settings)


# Each client, with the fix for a server that works but lacks what was asked for.
CLIENTS = {
    "uv": (lambda c, _: wheels(c).resolve(WheelRequest("s.yaml", ["a"])), "loosen one of"),
    "sdist": (lambda c, _: wheels(c).uv.indexes.sdist("a", "1", "s.yaml"), "check the name"),
    "pip-tools": (pip_tools, "correct or loosen"),
    "rattler": (
        lambda c, _: CondaResolver(c.settings, "2.36").resolve(["a"], "s.yaml"),
        "set VERLFORGE_CONDA_CHANNEL to the URL",
    ),
    "hub": (lambda c, _: Hub(c.settings).pin("model", "a/b", "main"), "correct its name"),
    "git": (lambda c, url: GitTree(url, "main", c.settings, c.store, "name it"), "name it"),
    "url": (lambda c, url: UrlResolver(c, []).file(f"{url}/a", "s.yaml"), "correct the URL"),
    "download": (download, "set VERLFORGE_PYPI_INDEX to a mirror that has"),
}


@pytest.fixture
def fix_of(tmp_path, private_store, monkeypatch):
    monkeypatch.setattr("urllib3.util.retry.Retry.sleep", lambda *_: None)
    monkeypatch.setattr(os, "environ", dict(os.environ))  # The hub's client changes it.

    def fix_of(client, url):
        environment = {"HF_ENDPOINT": url, "UV_HTTP_RETRIES": "0"}
        settings = HostSettings(
            str(tmp_path), pypi_indexes=[url], conda_channel=f"{url}/c", environment=environment
        )
        with pytest.raises(UserError) as raised:
            CLIENTS[client][0](LockContext(settings, private_store), url)
        return raised.value.fix

    return fix_of


@pytest.mark.parametrize("client", CLIENTS)
def test_a_server_error_is_not_blamed_on_the_user(fix_of, server, client):
    server.faults = [500] * 100
    assert fix_of(client, server.url).startswith("try again later")


@pytest.mark.parametrize("client", CLIENTS)
def test_a_refusal_asks_for_credentials(fix_of, server, client):
    server.faults = [401] * 100
    assert ("HF_TOKEN" if client == "hub" else "credentials") in fix_of(client, server.url)


@pytest.mark.parametrize("client", [name for name in CLIENTS if name != "pip-tools"])
def test_an_unreachable_server_is_blamed_on_the_network(fix_of, client):
    with socket.socket() as closed:  # It is bound and never listens, so it refuses connections.
        closed.bind(("127.0.0.1", 0))
        fix = fix_of(client, f"http://127.0.0.1:{closed.getsockname()[1]}")
    assert fix.startswith("check the network")


@pytest.mark.parametrize("client", CLIENTS)
def test_a_working_server_that_lacks_the_package_is_not_blamed(fix_of, server, client):
    assert fix_of(client, server.url).startswith(CLIENTS[client][1])


def test_a_damaged_wheel_is_not_blamed_on_the_requirements(fix_of, server):
    server.publish("a-1.0-py3-none-any.whl", b"PK half")
    assert fix_of("uv", f"{server.url}/simple").startswith("lock again")


def test_each_request_is_logged_without_its_password(fix_of, server, caplog):
    caplog.set_level(logging.INFO, "verlforge")
    fix_of("download", server.url.replace("//", "//me:hunter2@"))
    assert caplog.messages == [f"Requesting {server.url.replace('//', '//***@')}/a/"]
