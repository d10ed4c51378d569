import functools
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from verlforge.core import process
from verlforge.core.errors import UserError
from verlforge.core.host.conda_config import CondaConfig
from verlforge.core.host.conda_variables import secret_variables
from verlforge.core.host.discover import configuration_files, configuration_variables, discover
from verlforge.core.host.settings import concealed
from verlforge.core.urls import without_credentials

_run_once = functools.cache(process.run)


@pytest.fixture(autouse=True)
def ask_each_client_once(monkeypatch):
    """The real pip and apt answer, but only once, since no test changes what they read."""
    monkeypatch.setattr(process, "run", lambda command: _run_once(tuple(command)))


@pytest.fixture
def environ(tmp_path):
    return {"HOME": str(tmp_path), "XDG_CONFIG_DIRS": str(tmp_path / "xdg")}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def test_pip_settings_follow_pips_order(tmp_path, environ):
    write(tmp_path / "xdg/pip/pip.conf", "[global]\nindex-url=http://a/\nextra-index-url=http://x")
    user = write(tmp_path / ".config/pip/pip.conf", "[global]\nindex_url = http://b/simple/")
    assert discover(environ).pypi_indexes == ["http://b/simple", "http://x"]
    assert user in configuration_files(environ)
    environ["PIP_INDEX_URL"] = "http://c"
    assert discover(environ).pypi_indexes == ["http://c", "http://x"]
    environ["VERLFORGE_PYPI_INDEX"] = "http://d http://e"
    assert discover(environ).pypi_indexes == ["http://d", "http://e"]


@pytest.mark.parametrize(
    "condarc",
    [
        "channel_alias: http://m/",
        "channels: [defaults, 'http://m/other', 'http://m/conda-forge/']",
        "custom_channels: {conda-forge: 'http://m'}",
        "mirrored_channels: {conda-forge: ['http://m/conda-forge']}",
    ],
)
def test_conda_channel_comes_from_condarc(tmp_path, environ, condarc):
    write(tmp_path / ".condarc", condarc)
    assert discover(environ).conda_channel == "http://m/conda-forge"


def test_without_configuration_the_clients_give_their_defaults(environ):
    settings = discover(environ | {"PIP_CONFIG_FILE": "/dev/null"})
    [index] = settings.pypi_indexes
    assert index.startswith("https://") and index.endswith("/simple")
    assert settings.conda_channel.endswith("/conda-forge")


def test_the_hubs_endpoint_also_serves_the_files_that_a_recipe_names(environ):
    url = "https://huggingface.co/Org/Name/resolve/1/config.json"
    assert discover(environ).mirrored(url) == url
    environ["HF_ENDPOINT"] = "http://hub/"
    assert discover(environ).mirrored(url) == "http://hub/Org/Name/resolve/1/config.json"
    environ["VERLFORGE_MIRRORS"] = "https://huggingface.co/=http://own/"
    assert discover(environ).mirrored(url) == "http://own/Org/Name/resolve/1/config.json"


def test_only_proxies_and_credentials_reach_fetches(environ):
    settings = discover(environ | {"https_proxy": "http://p", "SECRET": "s"})
    assert set(settings.environment) == {"HOME", "https_proxy"}


@pytest.mark.parametrize(
    ("variable", "value"), [("VERLFORGE_STORE_GB", "40GB"), ("VERLFORGE_CACHE", "cache")]
)
def test_a_bad_variable_is_named(environ, variable, value):
    with pytest.raises(UserError, match=f"{variable}={value}"):
        discover(environ | {variable: value})


@pytest.mark.parametrize("name", [".condarc", ".pip/pip.conf"])
def test_a_broken_client_configuration_is_named(tmp_path, environ, name):
    write(tmp_path / name, "- [")
    with pytest.raises(UserError, match=name):
        discover(environ)


def test_uvs_default_index_outranks_pips_files_but_not_pips_variable(tmp_path, environ):
    write(tmp_path / ".pip/pip.conf", "[global]\nindex-url=http://me:pw@file")
    environ["UV_DEFAULT_INDEX"] = "corp=http://uv/simple/"
    settings = discover(environ)
    assert (settings.pypi_indexes, settings.index_logins) == (
        ["http://uv/simple"],
        ["http://me:pw@file"],
    )
    assert discover(environ | {"PIP_INDEX_URL": "http://pip"}).pypi_indexes == ["http://pip"]


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_pips_network_options_are_read(tmp_path, environ, encoding, newline):
    own, pips = write(tmp_path / "own.pem", "own"), write(tmp_path / "ca.pem", "pip")
    text = "[global]\nproxy = me:pw@p:1\ntrusted-host =\n  a\n  b:2\ncert = ~/ca.pem\n"
    text += "[install]\nclient_cert = ~/own.pem\n"
    write(tmp_path / ".pip/pip.conf", "").write_text(text, encoding, newline=newline)
    environ["SSL_CERT_FILE"] = str(write(tmp_path / "machine.pem", "machine"))
    settings = discover(environ)
    assert (settings.pip_proxy, settings.pip_client_cert) == ("http://me:pw@p:1", str(own))
    assert settings.pip_trusted_hosts == ["a", "b:2"]
    assert Path(settings.ca_bundle).read_text() == "machine\npip"
    assert {own, pips} <= set(configuration_files(environ))
    assert discover(environ | {"PIP_TRUSTED_HOST": "c d"}).pip_trusted_hosts == ["c", "d"]


def test_a_missing_certificate_is_reported(environ, capsys):
    assert discover(environ | {"PIP_CLIENT_CERT": "~/gone.pem"}).pip_client_cert == ""
    assert "pip's `client-cert` names" in capsys.readouterr().err


def test_condas_files_are_merged_and_expanded(tmp_path, environ):
    first = "channels: [http://old/conda-forge]\nproxy_servers: {http: 'p:1', https: 'http://old'}"
    write(tmp_path / ".conda/condarc", first)
    second = "channels:\n- http://$WHO:${KEY}@${SITE}/conda-forge\nssl_verify: no\n"
    write(tmp_path / ".condarc", second + "proxy_servers:\n  https: ${GATE}\n")
    environ |= {"WHO": "me", "KEY": "a/b", "SITE": "m/x", "GATE": "http://u:pw@g"}
    settings = discover(environ)
    assert settings.conda_channel == "http://me:a%2Fb@m/x/conda-forge"
    assert settings.conda_proxies == {"http": "http://p:1", "https": "http://u:pw@g"}
    assert not settings.conda_verifies
    assert discover(environ | {"CONDA_SSL_VERIFY": "True"}).conda_verifies


def test_each_variable_with_a_password_is_hidden_from_bazel_and_watched(tmp_path, environ):
    text = "channels: ['http://${USER}:${KEY}@${SITE}/t/$T/conda-forge']\nchannel_alias: ${ALIAS}"
    write(tmp_path / ".condarc", text)
    urls = ["ALIAS", "CONDA_CHANNELS", "PIP_PROXY", "UV_DEFAULT_INDEX", "UV_INDEX"]
    environ |= dict.fromkeys(urls, "http://me:hunter2@h")
    environ |= {"USER": "me", "KEY": "hunter2", "T": "hunter2", "SITE": "m"}
    hidden = concealed(environ, secret_variables(environ))
    assert all(("AUTH" in name) == ("hunter2" in value) for name, value in hidden.items())
    assert set(hidden) <= set(configuration_variables(hidden))
    assert discover(hidden) == discover(environ)
    assert without_credentials(discover(hidden).conda_channel) == "http://***@m/t/***/conda-forge"


def test_an_unset_variable_in_the_channel_is_reported(tmp_path, environ, capsys):
    write(tmp_path / ".condarc", "channel_alias: http://me:${KEY}@m")
    discover(environ)
    assert "uses ${KEY}, which is not set" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("proxy_servers: http://me:hunter2@p", "under `proxy_servers`"),
        ("a: b\nchannels: [http://me:hunter2${A}@m/conda-forge]", ".condarc:2 cannot be read"),
    ],
)
def test_a_bad_condarc_is_explained_without_its_password(tmp_path, environ, text, cause):
    write(tmp_path / ".condarc", text)
    with pytest.raises(UserError, match=cause) as raised:
        discover(environ)
    assert "hunter2" not in str(raised.value)


_KEYS = ["channels", "channel_alias", "custom_channels", "mirrored_channels", "proxy_servers"]
_VALUES = st.recursive(
    st.none() | st.booleans() | st.text("a:/@${}", max_size=8),
    lambda inner: st.lists(inner) | st.dictionaries(st.just("conda-forge"), inner),
    max_leaves=3,
)


@given(st.dictionaries(st.sampled_from([*_KEYS, "ssl_verify"]), _VALUES))
def test_no_condarc_gives_a_traceback(tmp_path_factory, options):
    file = write(tmp_path_factory.getbasetemp() / "condarc", json.dumps(options))
    try:
        config = CondaConfig({"CONDARC": str(file), "HOME": str(file.parent)})
    except UserError as error:
        assert str(file) in str(error)
    else:
        texts = [config.conda_forge(), config.ca_bundle(), *config.proxies().values()]
        assert all(isinstance(text, str) for text in texts)
