"""Results are reused for a layer that has not changed, and for nothing else."""

import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.archives import saved, write
from verlforge.audit import cache
from verlforge.audit.image import Image
from verlforge.audit.reader import open_export, open_image
from verlforge.core.host.settings import HostSettings
from verlforge.sandbox.store import Store

BASE = {"a": b"base a", "b": b"base b", "empty": b""}


@pytest.fixture
def ask(tmp_path, private_store):
    """Gives the text of each file of an image, and the names of those that had to be read."""

    def ask(image, question="text"):
        if not isinstance(image, Image):
            write(tmp_path / "image.tar", saved(one=image))
            image = open_image(tmp_path / "image.tar", private_store)
        read = []

        def text(file):
            read.append(file.name)
            return file.read_text()

        return cache.per_file(image, dict(image.files.regular()), [question], text), sorted(read)

    return ask


def test_only_the_changed_layer_is_read_again(ask):
    base = {"/a": "base a", "/b": "base b"}
    assert ask([BASE, {"c": b"1"}]) == (base | {"/c": "1"}, ["a", "b", "c", "empty"])
    assert ask([BASE, {"c": b"2"}]) == (base | {"/c": "2"}, ["c"])
    assert ask([BASE, {"c": b"2"}]) == (base | {"/c": "2"}, [])


def test_a_file_that_is_replaced_or_hidden_keeps_no_old_answer(ask):
    ask([BASE])
    assert ask([BASE, {"a": b"new", ".wh.b": b""}])[0] == {"/a": "new"}
    assert ask([BASE])[0] == {"/a": "base a", "/b": "base b"}


def test_a_hard_link_to_a_lower_layer_follows_that_layer(ask):
    link = {"link": {"type": tarfile.LNKTYPE, "linkname": "a"}}
    for text in ("old", "new"):
        assert ask([{"a": text.encode()}, link])[0] == {"/a": text, "/link": text}


def test_another_question_or_other_code_reads_everything_again(ask, monkeypatch):
    everything = ask([BASE])
    assert ask([BASE], "other") == everything
    monkeypatch.setattr(cache, "_code_digest", lambda: "edited")
    assert ask([BASE]) == everything


@pytest.mark.parametrize("damage", ["{}", '{"/a": '])
def test_a_damaged_result_is_computed_again(ask, tmp_path, damage):
    first = ask([BASE])
    [result] = tmp_path.glob("cache/roots/*/result.json")
    result.write_text(damage)
    assert ask([BASE]) == first


def test_a_tree_is_trusted_only_if_the_store_made_it(ask, private_store):
    def fill(folder):
        folder.mkdir()
        (folder / "stored").write_text("1")

    trees = [private_store.tree(["layer"], fill), scratch := private_store.scratch()]
    for text, read in (("old", ["loose", "stored"]), ("new", ["loose"])):
        (scratch / "loose").write_text(text)
        image = Image(private_store, {}, [], trees, trees)
        assert ask(image) == ({"/loose": text, "/stored": "1"}, read)
        assert cache.per_tree(image, scratch, ["x"], lambda t: (t / "loose").read_text()) == text


def test_audits_at_the_same_time_compute_a_result_once(tmp_path):
    computed = []

    def one(number):
        with Store(HostSettings(str(tmp_path))) as store:
            return cache.cached(store, ["x"], lambda: computed.append(number) or number)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(one, range(4))) == computed * 4


def test_an_image_is_exported_once(tmp_path, private_store):
    exports = []

    def export():
        exports.append(tmp_path / write(tmp_path / "image.tar", saved(one=[BASE])))
        return exports[-1]

    for _ in range(2):
        assert open_export("a:1", "sha256:1", export, private_store).files.text("/a") == "base a"
    assert len(exports) == 1
