"""The targets that open a package's source and its build root."""

import re
import shutil
import zipfile
from pathlib import Path

import pytest

from support.workspace import Workspace

TARGET = "//third_party/matcher:toy_cxx"
PATCH = "third_party/matcher/patches/fix.patch"
BREAK = "rm b.cc c.cc; echo 'int a = oops;' > a.cc; sed -i 's/, .b.cc., .c.cc.//' setup.py"


@pytest.fixture(scope="module")
def space(tmp_path_factory):
    """A workspace whose package has one patch, which breaks the build."""
    space = Workspace(tmp_path_factory.mktemp("debug"))
    space.declare(["toy_cxx"], ["matcher"])
    try:
        patch(space, BREAK)
        yield space
    finally:
        space.remove()


@pytest.fixture(autouse=True)
def undo_edits(space):
    with space.restored():
        yield


def patch(space, script, **options):
    return space.bazel("run", f"{TARGET}.patch", "--", "fix", "sh", "-ec", script, **options)


def test_a_failed_build_can_be_repeated_and_fixed_in_its_root(space):
    assert "a.cc does not compile" in space.bazel("build", TARGET, succeeds=False)
    script = "! build && sed -i s/oops/1/ a.cc && prepare && build && ls /build/dist"
    output = space.bazel("run", f"{TARGET}.shell", "--", "bash", "-c", script)
    assert re.search(r"(?s)oops. was not declared.*\nmatcher-1.0-\S+whl", output)


def test_a_patch_is_reopened_and_keeps_its_reason(space):
    space.write(PATCH, "Why.\n\n" + (space.folder / PATCH).read_text())
    patch(
        space,
        "sed -i s/oops/1/ a.cc; printf 'x = 1\\r\\ny = 2' > new.py; touch a.cc~ empty.py\n"
        'sed -i \'s/ext_modules/py_modules=["new", "empty"], &/\' setup.py',
    )
    text = (space.folder / PATCH).read_text()
    assert text.startswith("Why.\n\ndiff ") and "oops" not in text and "a.cc~" not in text
    assert (space.folder / "third_party/matcher/package.yaml").read_text().count("fix.patch") == 1
    space.bazel("build", TARGET)
    [wheel] = space.folder.glob("bazel-bin/third_party/matcher/toy_cxx/*.whl")
    with zipfile.ZipFile(wheel) as built:
        assert (built.read("new.py"), built.read("empty.py")) == (b"x = 1\r\ny = 2", b"")


@pytest.mark.parametrize(
    ("script", "cause"), [("exit 3", "ended with status 3"), ("printf '\\0' > b", "binary files")]
)
def test_a_failure_keeps_the_old_patch_and_the_edits(space, script, cause):
    old = (space.folder / PATCH).read_bytes()
    output = patch(space, f"echo mine > kept; {script}", succeeds=False)
    folder = Path(re.search(r"Your edits are in (.*)\.\n", output)[1])
    assert cause in output and (folder / "kept").read_text() == "mine\n"
    assert (space.folder / PATCH).read_bytes() == old
    shutil.rmtree(folder.parent)
