import os
import posixpath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from verlforge.archive.entry import Entry, Kind, MalformedPackageError, file_entry
from verlforge.archive.layers import LayerStacker, whiteout


def files_in(tree):
    return {str(p.relative_to(tree)): p.read_bytes() for p in tree.rglob("*") if p.is_file()}


def stacked(folder, *layers):
    stacker = LayerStacker(folder)
    for layer in layers:
        stacker.stack(layer)
    return files_in(folder)


PATHS = st.lists(st.sampled_from("ab"), min_size=1, max_size=3).map("/".join)
CHANGES = st.lists(st.tuples(st.sampled_from(["file", "hide", "opaque"]), PATHS), max_size=12)


@given(CHANGES)
def test_layers_act_as_the_oci_specification_says(tmp_path_factory, changes):
    expected, layers = {}, []
    for number, (change, path) in enumerate(changes):
        expected = {p: c for p, c in expected.items() if not p.startswith(f"{path}/")}
        if change != "opaque":
            expected.pop(path, None)
        if change == "file":
            expected = {p: c for p, c in expected.items() if not path.startswith(f"{p}/")}
            expected[path] = str(number).encode()
            layers.append([file_entry(path, expected[path])])
        elif change == "hide":
            layers.append([whiteout(path)])
        else:
            layers.append([file_entry(posixpath.join(path, ".wh..wh..opq"), b"")])
    assert stacked(tmp_path_factory.mktemp("tree"), *layers) == expected


@pytest.mark.parametrize("marker", ["d/.wh..wh..opq", ".wh.d"])
def test_a_whiteout_spares_its_own_layer_wherever_it_stands(tmp_path, marker):
    lower = [file_entry("d/old", b""), file_entry("d/e/old", b"")]
    upper = [file_entry("d/e/new", b""), file_entry(marker, b"")]
    assert stacked(tmp_path, lower, upper) == {"d/e/new": b""}


def test_nothing_is_written_or_removed_through_a_link(tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "kept").write_bytes(b"mine")
    link = Entry("link", Kind.SYMLINK, target=str(outside))
    hiding = [whiteout("link/kept"), file_entry("link/.wh..wh..opq", b"")]
    found = stacked(tmp_path / "tree", [link], hiding, [file_entry("link/kept", b"theirs")])
    assert (found, files_in(outside)) == ({"link/kept": b"theirs"}, {"kept": b"mine"})
    with pytest.raises(MalformedPackageError, match="hides no file"):
        stacked(tmp_path / "other", [file_entry(".wh...", b"")])


def test_a_tree_that_shares_files_leaves_the_original_alone(tmp_path):
    before = stacked(tmp_path / "one", [file_entry(name, b"1") for name in ("d/a", "d/b", "c")])
    stacker = LayerStacker(tmp_path / "two")
    stacker.link_all(tmp_path / "one")
    stacker.stack([whiteout("d/a"), file_entry("d/b", b"2")])
    assert files_in(tmp_path / "two") == {"d/b": b"2", "c": b"1"}
    assert files_in(tmp_path / "one") == before
    assert os.path.samefile(tmp_path / "one/c", tmp_path / "two/c")
