import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from verlforge.core.host.settings import HostSettings
from verlforge.sandbox import seal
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


def overwrite_keeping_size_and_time(tree):
    status = (tree / "file").stat()
    (tree / "file").write_bytes(bytes(status.st_size))
    os.utime(tree / "file", ns=(status.st_atime_ns, status.st_mtime_ns))


DAMAGE = {
    "emptied": lambda tree: (tree / "file").write_bytes(b""),
    "overwritten": overwrite_keeping_size_and_time,
    "removed": lambda tree: (tree / "file").unlink(),
    "added": lambda tree: (tree / "more").touch(),
    "mode": lambda tree: (tree / "file").chmod(0o700),
    "no seal": lambda tree: tree.with_suffix(".seal").unlink(),
    "empty seal": lambda tree: tree.with_suffix(".seal").write_bytes(b""),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_tree_is_unpacked_again(settings, capsys, damage):
    tree = use(settings, "a")
    time.sleep(0.02)  # Older kernels count a ctime in ticks of up to 10 ms.
    DAMAGE[damage](tree)
    assert [file.read_bytes() for file in use(settings, "a").iterdir()] == [b"x" * 1_000_000]
    assert "unpacked again" in capsys.readouterr().err


@pytest.mark.parametrize("damage", ["removed", "added"])
def test_a_check_of_the_folders_finds_a_file_that_came_or_went(settings, monkeypatch, damage):
    def use_quickly():
        with Store(settings, folders_only=True) as store:
            return store.tree(["a"], lambda tree: tree.mkdir() or megabyte(tree / "inner"))

    tree = use_quickly()
    with monkeypatch.context() as patched:
        patched.setattr(seal, "_fingerprint", lambda *_: pytest.fail("looked at every file"))
        assert use_quickly() == tree
    time.sleep(0.02)
    DAMAGE[damage](tree / "inner")
    assert os.listdir(use_quickly() / "inner") == ["file"]


def test_content_is_read_only_after_a_new_link_or_a_reboot(settings, tmp_path, monkeypatch):
    tree, reads, read = use(settings, "a"), [], seal.read_chunks
    monkeypatch.setattr(seal, "read_chunks", lambda stream: reads.append(stream) or read(stream))

    def reads_after_two_uses():
        assert [use(settings, "a", fill=None) for _ in range(2)] == [tree, tree]
        return len(reads)

    assert reads_after_two_uses() == 0
    time.sleep(0.02)
    (tmp_path / "link").hardlink_to(tree / "file")
    assert reads_after_two_uses() == 1
    (tmp_path / "boot").write_text("another-boot")
    monkeypatch.setattr(seal, "_BOOT_ID", tmp_path / "boot")
    assert reads_after_two_uses() == 2


def test_repair_removes_a_damaged_tree_once_its_users_are_done(settings, tmp_path):
    sound = use(settings, "sound")
    with Store(settings) as store:
        damaged = store.tree(["damaged"], megabyte)
        (damaged / "extra").touch()
        assert Store(settings).repair() == 1
        assert sound.exists() and not damaged.exists() and list(tmp_path.rglob("extra"))
    assert Store(settings).repair() == 0
    assert not list(tmp_path.rglob("extra"))
