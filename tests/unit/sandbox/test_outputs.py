import os

import pytest

from verlforge.archive.tree import folder_entries
from verlforge.core.errors import UserError
from verlforge.sandbox.outputs import output_file, output_folder


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "outside").write_text("outside")
    (folder := tmp_path / "out").mkdir()
    (folder / "sub").mkdir()
    (folder / "sub/file").write_text("inside")
    (folder / "link").symlink_to(tmp_path / "outside")
    (folder / "up").symlink_to(tmp_path)
    os.mkfifo(folder / "fifo")
    return folder


def test_plain_and_absent_outputs(folder):
    assert output_file(folder, "sub/file").read_text() == "inside"
    assert output_folder(folder, "sub") == folder / "sub"
    assert output_file(folder, "none/file") is None


@pytest.mark.parametrize("path", ["link", "up/outside", "../outside", "/sub/file", "fifo", "sub"])
def test_anything_but_a_file_inside_the_folder_is_refused(folder, path):
    with pytest.raises(UserError, match="the sandbox's output"):
        output_file(folder, path)


def test_packing_keeps_links_as_links_and_leaves_out_fifos(folder):
    kinds = {entry.path: entry.kind.value for entry in folder_entries(folder, "p")}
    assert kinds == {"p/link": "symlink", "p/sub/file": "file", "p/up": "symlink"}
