"""Gives every test the common fixtures, and runs the tests in a shuffled order."""

import hashlib
import os

import pytest
from hypothesis import configuration, settings

from support.server import FileServer
from verlforge.core.host.settings import HostSettings, load_settings
from verlforge.sandbox.store import Store

configuration.set_hypothesis_home_dir(os.environ.get("TEST_TMPDIR"))
settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")

_SEED = os.environ.get("VERLFORGE_TEST_SEED", "0")


def pytest_report_header():
    return f"test order: VERLFORGE_TEST_SEED={_SEED}"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Shuffles the tests, so that one which depends on another is noticed.

    The tests of a file or a class stay together, so their fixtures are set up once. This hook runs
    before pytest's own, which then groups the tests that share a parameter of such a fixture.
    """

    def rank(node):
        return hashlib.sha256(f"{_SEED} {node.name}".encode()).digest()

    items.sort(key=lambda item: [rank(node) for node in item.listchain()])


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
