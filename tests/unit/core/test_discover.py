import functools

import pytest

from verlforge.core import process
from verlforge.core.errors import UserError
from verlforge.core.host.discover import configuration_files, discover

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
