import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.packages import locked
from verlforge.core.errors import UserError
from verlforge.core.lockfile import KINDS, Lock, in_order, read_lock, write_lock

FORMAT_1 = """{"format": 1, "requested": {"debs": "0123"}, "files": [
{"kind": "deb", "name": "bash", "version": "5.2-1", "path": "pool/main/b/bash/bash_5.2-1_amd64.deb",
 "size": 3, "sha256": "%s", "details": {"suite": "sid"}, "sets": ["build:verl", "image"]}]}
""" % ("ab" * 32)
files = st.builds(
    locked,
    st.from_regex(r"[a-z0-9][a-z0-9_.+-]{0,9}", fullmatch=True).filter("base".__ne__),
    st.sampled_from(KINDS),
    details=st.just(dict.fromkeys(["suite", "build", "url", "commit", "type"], 'a (>= 1),\n "b"')),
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


@given(st.integers(0, len(FORMAT_1)), st.integers(0, 12), st.text('[]{}":, 01anul', max_size=4))
def test_no_damage_gives_a_traceback(tmp_path_factory, position, lost, typed):
    path = tmp_path_factory.getbasetemp() / "damaged.json"
    path.write_text(FORMAT_1[:position] + typed + FORMAT_1[position + lost :])
    try:
        lock = read_lock(path)
    except UserError as error:
        assert str(path) in str(error)
    else:
        assert all(file.details["suite"] is not None for file in lock.files("image", "deb"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<<<<<<< HEAD\n" + FORMAT_1, "merge conflict"),
        (FORMAT_1.replace('"format": 1', '"format": 2'), "has lock format 2"),
        (FORMAT_1.replace("abab", "zz", 1), "the record of bash has a malformed field"),
        (json.dumps({"format": 1}), "it lacks 'files'"),
        ("[]", "not a valid lock"),
        pytest.param("[" * 100_000, "not a valid lock", id="deep"),
        (FORMAT_1.replace('"suite"', '"other"'), "the record of bash lacks details.suite"),
        (FORMAT_1.replace('"sid"', "1"), "malformed field"),
        (FORMAT_1.replace('"bash"', '"a\\") + fail(\\""'), "malformed field"),
        (FORMAT_1.replace("bash_5.2-1_amd64.deb", ".."), "malformed field"),
    ],
)
def test_a_faulty_lock_is_named_with_its_cause(tmp_path, text, message):
    (tmp_path / "lock.json").write_text(text)
    with pytest.raises(UserError, match=f"(?s)lock.json.*{message}"):
        read_lock(tmp_path / "lock.json")
