"""Git sources, from a git server on loopback."""

import hashlib
import posixpath
import tarfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.services import GitServer
from verlforge.core.errors import UserError
from verlforge.core.host.settings import HostSettings
from verlforge.download.git import GitTree, submodule_url


@pytest.fixture
def git(tmp_path):
    with GitServer(tmp_path / "served") as server:
        yield server


@pytest.fixture
def fetch(tmp_path, private_store):
    def fetch(url, revision, **settings):
        host = HostSettings(str(tmp_path), **settings)
        tree = GitTree(url, revision, host, private_store, "the fix")
        tree.write_archive(archive := tmp_path / "tree.tar")
        with tarfile.open(archive) as tar:
            files = {m.name: tar.extractfile(m).read() for m in tar if m.isfile()}
        return tree, files, hashlib.sha256(archive.read_bytes()).hexdigest()

    return fetch


def test_tags_branches_and_short_commits_give_the_full_commit(git, fetch):
    first = git.commit("r", {"a": "1"})
    git.git("r", "tag", "--annotate", "--message=One", "v1")
    second = git.commit("r", {"a": "2"})
    for revision, commit in {"v1": first, first[:7]: first, first: first, "main": second}.items():
        tree, files, _ = fetch(f"{git.url}/r", revision)
        assert (tree.commit, files) == (commit, {"source/a": b"1" if commit == first else b"2"})


def test_the_archive_has_the_bytes_that_released_locks_expect(git, fetch):
    git.commit("r", {"a.txt": "text\n", "é " + "long/" * 30 + "b": ""})
    (git.folder / "r/link").symlink_to("a.txt")
    (git.folder / "r/a.txt").chmod(0o700)
    git.git("r", "add", ".")
    _, _, digest = fetch(f"{git.url}/r", git.commit("r", {}))
    assert digest == "0fd3a967e4de650ccadc45d1f25ed1ca75af06d02c2a23d568835b0d13b34807"


def test_no_attribute_or_user_setting_changes_a_file(git, fetch, tmp_path):
    files = {"hidden": "a\n", "stamped": "$Format:%H$ $Id$\n", "text": "a\n"}
    rules = "hidden export-ignore\nstamped export-subst ident\ntext eol=crlf\n"
    git.commit("r", {**files, ".gitattributes": rules})
    (tmp_path / ".gitconfig").write_text("[core]\nautocrlf = true\n[tar]\numask = 077\n")
    _, found, digest = fetch(f"{git.url}/r", "main", environment={"HOME": str(tmp_path)})
    assert {name: found[f"source/{name}"].decode() for name in files} == files
    assert digest == fetch(f"{git.url}/r", "main")[2]


def test_submodules_are_at_the_commits_that_the_pin_records(git, fetch):
    inner = git.commit("inner", {"i": "old"})
    middle = git.commit("middle", {"m": "old"}, {"deep/in": ("../inner", inner)})
    pin = git.commit("top", {}, {"mid": (f"{git.url}/middle", middle)})
    moved = git.commit(
        "middle", {"m": "new"}, {"deep/in": ("../inner", git.commit("inner", {"i": "new"}))}
    )
    git.commit("top", {}, {"mid": (f"{git.url}/middle", moved)})
    tree, files, _ = fetch(f"{git.url}/top", pin)
    assert files["source/mid/m"] == files["source/mid/deep/in/i"] == b"old"
    assert tree.submodules == {"mid": middle, "mid/deep/in": inner}


def test_a_mirror_or_a_local_clone_gives_the_same_archive(git, fetch):
    inner = git.commit("inner", {"i": "1"})
    git.commit("top", {}, {"in": ("../inner", inner)})
    digests = {
        fetch("git://127.0.0.1:1/top", "main", mirrors={"git://127.0.0.1:1": mirror})[2]
        for mirror in (git.url, str(git.folder))
    }
    assert digests == {fetch(f"{git.url}/top", "main")[2]}


def test_a_remote_tree_cannot_name_a_local_repository_as_its_submodule(git, fetch):
    private = git.commit("private", {"secret": ""})
    git.commit("top", {}, {"in": (str(git.folder / "private"), private)})
    with pytest.raises(UserError, match="transport 'file' not allowed"):
        fetch(f"{git.url}/top", "main")


@pytest.mark.parametrize("revision", ["v9", "1234567", "1" * 40])
def test_a_missing_commit_is_named(git, fetch, revision):
    git.commit("r", {})
    with pytest.raises(UserError, match=f"/r has no commit {revision} .*\nFix: the fix"):
        fetch(f"{git.url}/r", revision)


def test_a_missing_repository_is_named(git, fetch):
    with pytest.raises(UserError, match=r"cannot download from git://.*/nope"):
        fetch(f"{git.url}/nope", "main")


@given(
    st.sampled_from(["https://host/", "git@host:"]),
    st.sampled_from(["./", "../", "../../", ".././"]),
    st.lists(st.sampled_from(["x", "y.git"]), min_size=1, max_size=2).map("/".join),
)
def test_a_relative_address_resolves_like_a_path(host, start, rest):
    expected = host + posixpath.normpath(f"org/top/{start}{rest}")
    assert submodule_url(f"{host}org/top", start + rest) == expected
