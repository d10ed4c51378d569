import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.packages import locked
from verlforge.errors import UserError
from verlforge.lockfile import KINDS, Lock, in_order, read_lock, write_lock

FORMAT_1 = """{"format": 1, "requested": {"debs": "0123"}, "files": [
{"kind": "deb", "name": "bash", "version": "5.2-1", "path": "pool/main/b/bash/bash_5.2-1_amd64.deb",
 "size": 3, "sha256": "%s", "details": {"suite": "sid"}, "sets": ["build:verl", "image"]}]}
""" % ("ab" * 32)
files = st.builds(
    locked,
    st.text(min_size=1),
    st.sampled_from(KINDS),
    details=st.just({"Depends": 'a (>= 1),\n "b"'}),
)


def test_format_1_opens_whole(tmp_path):
    (tmp_path / "lock.json").write_text(FORMAT_1)
    lock = read_lock(tmp_path / "lock.json")
    [bash] = lock.files("image", "deb")
    assert (bash.filename, bash.size, bash.details) == ("bash_5.2-1_amd64.deb", 3, {"suite": "sid"})
    assert (lock.files("build:verl"), lock.requested) == ([bash], {"debs": "0123"})


@given(st.dictionaries(st.text(), st.lists(files, min_size=1, unique=True)))
def test_what_is_written_reads_back(tmp_path_factory, sets):
    path = tmp_path_factory.mktemp("lock") / "lock.json"
    write_lock(path, Lock({"a": "b"}, sets))
    assert read_lock(path) == Lock({"a": "b"}, {name: in_order(f) for name, f in sets.items()})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<<<<<<< HEAD\n" + FORMAT_1, "merge conflict"),
        (FORMAT_1.replace('"format": 1', '"format": 2'), "has lock format 2"),
        (FORMAT_1.replace("abab", "zz", 1), "the record of bash has a malformed field"),
        (json.dumps({"format": 1}), "it lacks 'files'"),
        ("[]", "not a valid lock"),
    ],
)
def test_a_faulty_lock_is_named_with_its_cause(tmp_path, text, message):
    (tmp_path / "lock.json").write_text(text)
    with pytest.raises(UserError, match=f"(?s)lock.json.*{message}"):
        read_lock(tmp_path / "lock.json")
