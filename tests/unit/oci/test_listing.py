"""The quick readers of a file list give what parsing every line would."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from verlforge.core.errors import UserError
from verlforge.oci.layer import listing, owners
from verlforge.oci.layer.listing import Listed

# These look like the parts of a line that the readers search for.
PARTS = ["a", "é", "\udcff", "/", "\n", "\\", '"', '", ', '", "file", ', '", "folder", 1', ".wh."]
TEXT = st.lists(st.sampled_from(PARTS), min_size=1, max_size=4).map("".join)
KINDS = st.sampled_from(["file", "folder", "symlink", "hardlink"])
OWNERS = st.sampled_from(["a 1 (wheel)", "folder"])
LINES = st.lists(st.builds(Listed, TEXT, KINDS, st.just(420), st.just(1), TEXT, OWNERS))
IN_ONE_FOLDER = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture
def written(tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "_BLOCK_BYTES", 150)

    def write(lines, name="listing"):
        (tmp_path / name).write_text("".join(line.line() for line in lines))
        return tmp_path / name

    return write


@IN_ONE_FOLDER
@given(lines=LINES, names=st.sets(TEXT, min_size=1))
def test_every_reader_agrees_with_json(written, lines, names):
    file = written(lines)
    assert file.read_text() == "".join(f"{json.dumps(line)}\n" for line in lines)
    assert list(listing.read_folders_and_links(file)) == [e for e in lines if e.kind != "file"]
    last = [(line.path.rpartition("/")[2], line) for line in lines]
    names |= {name for name, _ in last[::3]}
    named = [line for name, line in last if name in names or name.startswith(".wh.")]
    assert list(listing.read_named(file, names)) == named
    spelled = [path for batch in listing.read_paths(file) for path in batch]
    assert [json.loads(f'"{path}"') for path in spelled] == [line.path for line in lines]
    chosen = [line for line in lines if line.path in {e.path for e in lines[::2]}]
    assert list(listing.read_chosen(file, set(spelled[::2]))) == chosen


@pytest.mark.parametrize("slots", [4, 1 << 12])
def test_a_conflict_is_found_among_paths_that_are_in_the_database(written, monkeypatch, slots):
    monkeypatch.setattr(owners, "_BATCH", 3)
    monkeypatch.setattr(owners, "_SLOTS", slots)
    first = [Listed(f"\udcff{number}", "file", 420, 1, "1:a", "one") for number in range(20)]
    same = [line._replace(owner="two") for line in first]
    owners.check_owners([written(first), written(same, "same")], "stack.yaml")
    same[4] = same[4]._replace(content="1:b")
    with pytest.raises(UserError) as raised:
        owners.check_owners([written(first), written(same, "other")], "stack.yaml")
    assert raised.value.problem.splitlines()[1:] == ["    /\udcff4: one and two"]
