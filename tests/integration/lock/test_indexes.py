"""The real uv, pip and rattler, against private indexes, proxies and TLS on loopback."""

import dataclasses
import hashlib
import json
import os
import socket
from pathlib import Path

import pytest

from support import packages
from support.server import FileServer, Proxy, basic, self_signed
from verlforge.config.indexes import Index
from verlforge.core.errors import UserError
from verlforge.core.host.discover import discover
from verlforge.core.lockfile import LockedFile
from verlforge.core.mirror_folder import MirrorFolder
from verlforge.download.http_files import download_file
from verlforge.download.toolchain.wheels import install_wheels
from verlforge.lock.conda import CondaResolver
from verlforge.lock.context import LockContext, Upgrade
from verlforge.lock.indexes import PythonIndexes
from verlforge.lock.toolchain import _pip_compile
from verlforge.lock.uv import Uv
from verlforge.lock.wheels import WheelRequest, WheelResolver

LOGIN, IN_URL = "me:hunter2@/x", "me:hunter2%40%2Fx"


class Machine:
    """A machine with no configuration but the test's, which is found as the commands find it."""

    def __init__(self, home, store):
        self.home, self.store = home, store

    def settings(self):
        return discover(os.environ)

    def publish(self, server, name, version="1", **fields):
        wheel = packages.wheel(self.home, name, version, **fields)
        server.publish(wheel.name, wheel.read_bytes())

    def resolver(self, **declared):
        context = LockContext(self.settings(), self.store)
        return WheelResolver(Uv(context, PythonIndexes(context, declared), "3.12", "2.36"))

    def lock(self, *requirements, preferred=(), **declared):
        request = WheelRequest("stack.yaml", requirements, preferred=preferred)
        return {file.name: file for file in self.resolver(**declared).resolve(request)}

    def download(self, file):
        """Gives the action only what the plan gives it."""
        record = LockedFile.from_json(file.for_fetching().to_json())
        download_file(record, self.home / "out", self.settings())
        return (self.home / "out").read_bytes()


@pytest.fixture
def machine(tmp_path, private_store, server, monkeypatch):
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith(("PIP_", "UV_", "CONDA", "NETRC")):
            monkeypatch.delenv(name)
    variables = {
        "HOME": str(tmp_path),
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "UV_DEFAULT_INDEX": f"{server.url}/simple",
        "VERLFORGE_CACHE": str(tmp_path / "cache"),
        "VERLFORGE_CONDA_CHANNEL": f"{server.url}/conda-forge",
        "VERLFORGE_DEBIAN_MIRROR": server.url,
        **dict.fromkeys(
            ["VERLFORGE_MIRRORS", "VERLFORGE_MIRROR_FOLDER", "VERLFORGE_PYPI_INDEX"], ""
        ),
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("verlforge.core.host.discover.apt_proxy", str)
    monkeypatch.setattr("urllib3.util.retry.Retry.sleep", lambda *_: None)
    return Machine(tmp_path, private_store)


@pytest.fixture
def private():
    with FileServer() as running:
        yield running


@pytest.fixture
def unreachable():
    with socket.socket() as closed:  # It is bound and never listens, so it refuses connections.
        closed.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{closed.getsockname()[1]}"


def corp(server, pattern="Corp_*"):
    return Index(url=f"{server.url}/simple/", packages=[pattern])


def asked(server):
    return {path.split("/")[2] for path, _ in server.requests if path.startswith("/simple/")}


def with_login(url):
    return url.replace("//", f"//{IN_URL}@")


def test_each_package_is_asked_only_of_its_own_index(machine, server, private):
    machine.publish(server, "app", requires=["corp.lib"])
    machine.publish(private, "corp_lib", requires=["leaf"])
    machine.publish(server, "leaf")
    machine.publish(server, "corp_lib", "99")
    machine.publish(private, "leaf", "99")
    files = machine.lock("app", corp=corp(private))
    assert {name: (file.version, file.details) for name, file in files.items()} == {
        "app": ("1", {}),
        "corp-lib": ("1", {"index": f"{private.url}/simple"}),
        "leaf": ("1", {}),
    }
    assert (
        machine.download(files["corp-lib"]) == private.files["/files/corp_lib-1-py3-none-any.whl"]
    )
    assert (asked(server), asked(private)) == ({"app", "leaf"}, {"corp-lib"})


def test_the_build_requirements_of_an_sdist_follow_the_same_rule(machine, server, private):
    backend = (
        "import os\ndef prepare_metadata_for_build_wheel(folder, config_settings=None):\n"
        "    os.mkdir(info := folder + '/corp_src-1.dist-info')\n"
        "    open(info + '/METADATA', 'w').write('Metadata-Version: 2.1\\nName: corp-src\\n"
        "Version: 1\\n')\n    return 'corp_src-1.dist-info'\n"
    )
    machine.publish(private, "corp_tool", files={"backend.py": backend})
    project = b'[build-system]\nrequires = ["corp-tool"]\nbuild-backend = "backend"\n'
    private.publish("corp_src-1.tar.gz", packages.tar({"corp_src-1/pyproject.toml": project}, "gz"))
    [locked] = machine.lock("corp-src", corp=corp(private)).values()
    recipes = machine.resolver(corp=corp(private)).uv.indexes.sdist("Corp_Src", "1", "package.yaml")
    assert (locked.kind, locked.details) == ("sdist", recipes.details)
    assert machine.download(recipes) == private.files["/files/corp_src-1.tar.gz"]
    assert (asked(server), asked(private)) == (set(), {"corp-src", "corp-tool"})


@pytest.mark.parametrize(
    ("requirement", "advice"),
    [
        ("corp-gone", "`indexes` allows corp-gone only from the index `corp`"),
        ("corp-gone==99", "`indexes` allows corp-gone only from the index `corp`"),
        ("corp-lib>1", "`indexes` allows corp-lib only from the index `corp`"),
        ("other[extra]", "If other is on another index, list it"),
    ],
)
def test_what_an_index_lacks_is_not_looked_for_elsewhere(
    machine, server, private, requirement, advice
):
    machine.publish(private, "corp_lib")
    for name in ("corp_gone", "corp_lib"):
        machine.publish(server, name, "99")
    resolver = machine.resolver(corp=corp(private))
    _, result = resolver.attempt(WheelRequest("stack.yaml", [requirement]))
    assert advice in resolver.uv.indexes.advice(result.stderr), result.stderr
    assert asked(server) <= {"other"}


@pytest.mark.parametrize(
    ("requirement", "glibc", "too_old"),
    [("corp-lib==1+gpu6", 35, False), ("corp-lib==1+gpu7", 39, True)],
)
def test_the_error_shows_the_wheel_that_does_not_fit(machine, private, requirement, glibc, too_old):
    machine.publish(
        private, "corp_lib", "1+gpu7", tag=(tag := f"py3-none-manylinux_2_{glibc}_x86_64")
    )
    with pytest.raises(UserError) as caught:
        machine.lock(requirement, corp=corp(private))
    assert f"It has corp_lib-1+gpu7-{tag}.whl." in caught.value.fix
    assert ("needs glibc 2.39, and the image has 2.36" in caught.value.fix) == too_old
    assert "127.0.0.2" not in str(caught.value)


def test_a_local_version_is_pinned_from_an_escaped_link_with_no_hash(machine, private, capfd):
    machine.publish(private, "corp_lib", "1+gpu7")
    private.files["/simple/corp-lib/"] = private.files["/simple/corp-lib/"].replace(b"+", b"%2B", 1)
    [file] = machine.lock("corp-lib==1", corp=corp(private)).values()
    assert (file.version, file.filename) == ("1+gpu7", "corp_lib-1+gpu7-py3-none-any.whl")
    assert machine.download(file) == private.files[f"/files/{file.filename}"]
    assert f"Downloading {file.filename}, because its index lists no hash" in capfd.readouterr().err


def test_a_pinned_wheel_with_no_hash_is_not_downloaded_again(machine, private):
    machine.publish(private, "corp_lib")
    private.headers = {path: {"Cache-Control": "max-age=600"} for path in private.files}
    pins = machine.lock("corp-lib", corp=corp(private))
    private.requests.clear()
    assert machine.lock("corp-lib", preferred=pins.values(), corp=corp(private)) == pins
    assert {path for path, _ in private.requests} == {"/simple/corp-lib/"}


@pytest.mark.parametrize(("status", "fix"), [(401, "put your credentials"), (500, "try again")])
def test_a_failing_private_index_stops_the_lock(machine, server, private, status, fix):
    machine.publish(server, "corp_lib", "99")
    private.faults = [status] * 100
    with pytest.raises(UserError, match=f"(?s)stack.yaml.*`corp`.*{status}.*{fix}.*_MIRRORS"):
        machine.lock("corp-lib", corp=corp(private))
    assert not server.requests


def test_a_package_that_matches_two_indexes_is_an_error(machine, server, private):
    with pytest.raises(UserError, match=r"stack.yaml: corp-lib .*'Corp_\*' of `a` and '\*-lib'"):
        machine.lock("corp-lib", a=corp(private), b=corp(server, "*-lib"))
    assert not server.requests + private.requests


def test_a_pin_moves_when_its_assignment_changes(machine, server, private):
    machine.publish(server, "corp_lib")
    machine.publish(private, "corp_lib", files={"own.py": ""})
    [public] = machine.lock("corp-lib").values()
    [own] = machine.lock("corp-lib", preferred=[public], corp=corp(private)).values()
    assert own.sha256 != public.sha256
    assert machine.resolver(corp=corp(private)).uv.indexes.still_serves(own)
    assert not machine.resolver(corp=corp(server)).uv.indexes.still_serves(own)
    assert machine.lock("corp-lib", preferred=[own]) == {"corp-lib": public}


def test_a_private_pages_attributes_reach_uv(machine, private):
    for version in "123":
        machine.publish(private, "corp_lib", version)
    page = private.files["/simple/corp-lib/"]
    for version, attribute in ((2, "data-yanked"), (3, 'data-requires-python="&gt;=4"')):
        link = f'href="../../files/corp_lib-{version}'
        page = page.replace(link.encode(), f"{attribute} {link}".encode())
    private.files["/simple/corp-lib/"] = page
    assert machine.lock("corp-lib", corp=corp(private))["corp-lib"].version == "1"


def test_uv_keeps_what_it_has_read_of_both_kinds_of_package(machine, server, private):
    for index, name in ((server, "app"), (private, "corp_lib")):
        machine.publish(index, name)
        path = f"/files/{name}-1-py3-none-any.whl"
        link = f"{path}#sha256={hashlib.sha256(index.files[path]).hexdigest()}"
        page = f'<a href="{link}" data-core-metadata="true">'
        index.files[f"/simple/{name.replace('_', '-')}/"] = page.encode()
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n"
        index.files[f"{path}.metadata"] = metadata.encode()
        index.headers = {path: {"Cache-Control": "max-age=600"} for path in index.files}
    pins = machine.lock("app", "corp-lib", corp=corp(private))
    server.requests.clear()
    private.requests.clear()
    assert machine.lock("app", "corp-lib", preferred=pins.values(), corp=corp(private)) == pins
    assert {path for path, _ in server.requests + private.requests} == {"/simple/corp-lib/"}


@pytest.mark.parametrize(
    "source", ["netrc", "VERLFORGE_MIRRORS", "PIP_EXTRA_INDEX_URL", "UV_INDEX"]
)
def test_a_password_reaches_its_index_and_nothing_else(
    machine, server, private, monkeypatch, source
):
    url = f"{private.url}/simple"
    if source == "netrc":
        (machine.home / ".netrc").write_text("machine 127.0.0.1 login me password hunter2@/x\n")
    else:
        prefix = {"VERLFORGE_MIRRORS": f"{url}=", "UV_INDEX": "corp="}.get(source, "")
        monkeypatch.setenv(source, prefix + with_login(url))
    private.login = LOGIN
    for name, link in (("corp_near", f"{private.url}/moved"), ("corp_far", f"{server.url}/files")):
        wheel = packages.wheel(machine.home, name)
        page = f'<a href="{link}/{wheel.name}">{wheel.name}</a>'
        private.files[f"/simple/{name.replace('_', '-')}/"] = page.encode()
        private.redirects[f"/moved/{wheel.name}"] = f"{private.url}/files/{wheel.name}"
        private.files[f"/files/{wheel.name}"] = server.files[f"/files/{wheel.name}"] = (
            wheel.read_bytes()
        )
    files = machine.lock("corp-near", "corp-far", corp=corp(private))
    assert [len(machine.download(file)) for file in files.values()] == [
        file.size for file in files.values()
    ]
    assert [file.details for file in files.values()] == [{"index": url}] * 2
    cached = b"".join(f.read_bytes() for f in machine.home.glob("cache/uv/**/*") if f.is_file())
    assert b"hunter2" not in cached and basic(LOGIN).encode() not in cached
    if source != "netrc":  # netrc names a host and no port, and both servers are on one host.
        assert not any("Authorization" in headers for _, headers in server.requests)


def test_the_default_indexs_password_survives_absolute_links(machine, server, monkeypatch):
    machine.publish(server, "app")
    page = server.files["/simple/app/"]
    server.files["/simple/app/"] = page.replace(b"../..", server.url.encode())
    server.login = LOGIN
    monkeypatch.setenv("UV_DEFAULT_INDEX", with_login(f"{server.url}/simple"))
    [file] = machine.lock("app").values()
    assert machine.download(file) == server.files[f"/files/{file.filename}"]


def test_a_mirror_or_a_mirror_folder_stands_in_for_an_index(
    machine, private, unreachable, monkeypatch
):
    machine.publish(private, "corp_lib")
    url = f"http://{unreachable}/corp"
    monkeypatch.setenv("VERLFORGE_MIRRORS", f"{url}/={private.url}/simple/")
    [file] = machine.lock("corp-lib", corp=Index(url=url, packages=["corp-lib"])).values()
    assert file.details == {"index": url}
    folder = MirrorFolder.for_writing(machine.home / "mirror")
    folder.file(file.sha256).write_bytes(content := machine.download(file))
    monkeypatch.delenv("VERLFORGE_MIRRORS")
    with pytest.raises(UserError, match="set VERLFORGE_MIRRORS"):
        machine.download(file)
    monkeypatch.setenv("VERLFORGE_MIRROR_FOLDER", str(folder.path))
    assert machine.download(file) == content


def test_pinning_many_wheels_with_no_size_holds_no_more_files_open(machine, server):
    indexes = machine.resolver().uv.indexes

    def pin(number):
        server.publish(filename := f"p{number}-1-py3-none-any.whl", b"x" * number)
        return indexes.locked("wheel", f"p{number}", "1", {"url": f"{server.url}/{filename}"})

    def held():
        links = (os.path.realpath(link) for link in Path("/proc/self/fd").iterdir())
        return sum(link.startswith(str(machine.home)) for link in links)

    assert [pin(number).size for number in range(1, 51)] == list(range(1, 51))
    assert (held(), len(server.requests)) == (1, 100)


@pytest.mark.parametrize("option", ["proxy", "cert", "trusted-host", "client-cert"])
def test_pips_options_apply_to_locking_downloading_and_the_tools(
    machine, unreachable, monkeypatch, option
):
    key, own = self_signed(machine.home / "server.pem"), self_signed(machine.home / "own.pem")
    with FileServer(key, own if option == "client-cert" else None) as index, Proxy(index) as proxy:
        machine.publish(index, "app")
        machine.publish(index, "corp_lib")
        url = f"https://{unreachable}/simple" if option == "proxy" else f"{index.url}/simple"
        monkeypatch.setenv("UV_DEFAULT_INDEX", url)
        values = {
            "proxy": with_login(proxy.url),
            "cert": key.with_suffix(".crt"),
            "trusted-host": index.url.removeprefix("https://"),
            "client-cert": own,
        }
        if option in ("proxy", "client-cert"):
            monkeypatch.setenv("PIP_CERT", str(values["cert"]))
        with pytest.raises(UserError, match="cannot download"):
            machine.download(packages.locked("app"))
        assert not index.requests
        monkeypatch.setenv(f"PIP_{option.upper().replace('-', '_')}", str(values[option]))

        files = machine.lock("app", "corp-lib", corp=Index(url=url, packages=["corp-*"]))
        for file in files.values():
            assert machine.download(file) == index.files[f"/files/{file.filename}"]
        (source := machine.home / "tools.in").write_text("app\n")
        _pip_compile(source, Upgrade(), machine.settings())
        install_wheels(source.with_suffix(".txt"), [], machine.home / "tools")
        assert (machine.home / "tools/app-1.dist-info").is_dir()
        assert all(basic(LOGIN) in headers.values() for _, headers in proxy.requests)


@pytest.mark.parametrize("way", ["netrc", "variable", "proxy", "bundle", "unverified"])
def test_condas_options_apply_to_locking_and_downloading(machine, unreachable, monkeypatch, way):
    monkeypatch.delenv("VERLFORGE_CONDA_CHANNEL")
    key = self_signed(machine.home / "server.pem") if way in ("bundle", "unverified") else None
    with FileServer(key) as channel, Proxy(channel) as proxy:
        wanted = packages.locked("a", "conda", "1", b"a", path="noarch/a-1-0.conda")
        record = {"name": "a", "version": "1", "build": "0", "build_number": 0, "depends": []}
        record |= {"subdir": "noarch", "size": 1, "sha256": wanted.sha256}
        repodata = json.dumps({"packages.conda": {wanted.filename: record}}).encode()
        channel.files["/conda-forge/noarch/repodata.json"] = repodata
        channel.files["/conda-forge/linux-64/repodata.json"] = b'{"packages": {}}'
        channel.files[f"/conda-forge/{wanted.path}"] = b"a"
        channel.login = LOGIN if way in ("netrc", "variable") else None
        url = {
            "variable": channel.url.replace("//", "//me:${CHANNEL_SECRET}@"),
            "proxy": f"http://{unreachable}",
        }.get(way, channel.url)
        condarc = {"channels": ["nodefaults", f"{url}/conda-forge"]}
        (machine.home / ".condarc").write_text(json.dumps(condarc))
        with pytest.raises(UserError, match="cannot download"):
            machine.download(wanted)

        if way == "netrc":
            (machine.home / ".netrc").write_text("machine 127.0.0.1 login me password hunter2@/x")
        monkeypatch.setenv("CHANNEL_SECRET", "hunter2@/x")
        condarc |= {
            "proxy": {"proxy_servers": {"http": proxy.url}},
            "bundle": {"ssl_verify": "~/server.crt"},
            "unverified": {"ssl_verify": False},
        }.get(way, {})
        (machine.home / ".condarc").write_text(json.dumps(condarc))
        before = dict(os.environ)
        [file] = CondaResolver(machine.settings(), "2.36").resolve(["a"], "stack.yaml")
        assert file == dataclasses.replace(wanted, details={"build": "0"})
        assert machine.download(file) == b"a"
        assert os.environ == before
