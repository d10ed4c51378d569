import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from verlforge.core.host.settings import HostSettings
from verlforge.sandbox.store import Store


def megabyte(folder):
    folder.mkdir()
    (folder / "file").write_bytes(b"x" * 1_000_000)


@pytest.fixture
def settings(tmp_path):
    return HostSettings(cache_dir=str(tmp_path), store_limit_gb=0.0025)


def use(settings, name, fill=megabyte):
    with Store(settings) as store:
        return store.tree([name], fill)


def test_concurrent_users_fill_a_tree_once(settings):
    fills = []

    def fill(folder):
        fills.append(folder)
        megabyte(folder)

    with ThreadPoolExecutor(8) as pool:
        trees = set(pool.map(lambda _: use(settings, "a", fill), range(8)))
    assert (len(fills), len(trees)) == (1, 1)


def test_the_cap_evicts_the_least_recently_used_tree_that_is_idle(settings):
    with Store(settings) as store:
        held = store.tree(["held"], megabyte)
        idle = use(settings, "idle")
        newest = use(settings, "newest")
        assert [tree.exists() for tree in (held, idle, newest)] == [True, False, True]


def test_a_killed_fill_leaves_no_tree_and_its_litter_is_removed(settings, tmp_path):
    def die(folder):
        megabyte(folder)
        (folder / "partial").touch()
        os.kill(os.getpid(), signal.SIGKILL)

    if (child := os.fork()) == 0:
        use(settings, "a", die)
    os.waitpid(child, 0)
    assert list(tmp_path.rglob("partial"))
    assert (use(settings, "a") / "file").exists()
    assert not list(tmp_path.rglob("partial"))
