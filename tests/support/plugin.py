"""Fixtures for every test."""

import os

import pytest
from hypothesis import configuration, settings

from support.server import FileServer
from verlforge.core.host.settings import HostSettings, load_settings
from verlforge.sandbox.store import Store

configuration.set_hypothesis_home_dir(os.environ.get("TEST_TMPDIR"))
settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture
def server():
    with FileServer() as running:
        yield running


@pytest.fixture
def private_store(tmp_path):
    with Store(HostSettings(cache_dir=str(tmp_path / "cache"))) as store:
        yield store


@pytest.fixture(scope="session")
def shared_store():
    """The store that builds use. The test needs the no-sandbox tag."""
    with Store(load_settings()) as store:
        yield store
