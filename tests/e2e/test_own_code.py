"""A team's own project, requirements file, git dependency and patch, on another Python."""

import pytest

from support.services import GitServer
from support.workspace import Workspace

STACK = """\
format: 1
extends: toy_cpu
python: 3.10
remove: [pytest, pytest-asyncio]
requirements: [//:requirements.txt]
native: [tiny, //libs/rewards]
recipes:
  tiny: {patches: [patches/my fix.patch]}
"""
PATCH = "--- /dev/null\n+++ b/MANIFEST.more\n@@ -0,0 +1 @@\n+x\n"
PROJECT = '[project]\nname = "rewards"\nversion = "1"\ndependencies = ["idna==3.10"]\n'
SETUP = "import setuptools\nsetuptools.setup(name='tool', version='2', install_requires=['six'])"
BUILDING = ("BuildWheel", "PackLayer", "ConfigureDebs")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    top = tmp_path_factory.mktemp("own")
    space = Workspace(top)
    with GitServer(top / "git") as git:
        git.commit("mono", {"tool/setup.py": SETUP, "tool/tool.py": "NAME = 'from git'"})
        space.write("requirements.txt", f"git+{git.url}/mono@main#subdirectory=tool\n")
        space.write("images/team/stack.yaml", STACK)
        space.write("images/team/patches/my fix.patch", PATCH)
        space.write("libs/rewards/pyproject.toml", PROJECT)
        space.write("libs/rewards/rewards.py", "SCORE = 1")
        space.declare(["team"], ["tiny"])
        try:
            space.bazel("run", "//tools:lock", "--", "team")
            space.bazel("build", "//images:team.digest", "//images:team.sbom")
            yield space
        finally:
            space.remove()


@pytest.fixture
def space(built):
    with built.restored():
        yield built


def printed(space, modules, values):
    code = f"import {modules}; print('>', {values})"
    output = space.bazel("run", "//images:team.run", "--", "--read-only", "python", "-c", code)
    return output.rpartition("\n> ")[2].strip()


def test_everything_is_installed_for_that_python_with_bytecode_that_it_accepts(space):
    values = "sys.version_info[:2], rewards.SCORE, tool.NAME, idna.__version__"
    assert printed(space, "idna, rewards, sys, tool", values) == "(3, 10) 1 from git 3.10"
    command = ["--read-only", "python", "-v", "-c", "import rewards"]
    output = space.bazel("run", "//images:team.run", "--", *command)
    assert "/site-packages/__pycache__/rewards.cpython-310.pyc matches" in output


def test_editing_the_project_runs_no_build_and_packs_one_layer(space):
    space.write("libs/rewards/rewards.py", f"SCORE = '{space.nonce}'")
    assert printed(space, "rewards", "rewards.SCORE") == space.nonce
    assert [len(space.executed(kind)) for kind in BUILDING] == [0, 1, 0]


def test_a_project_with_a_setup_py_is_built_from_its_real_files(space):
    space.write(
        "libs/rewards/setup.py",
        "import setuptools\nexec(open('rewards.py').read())\nsetuptools.setup()",
    )
    space.write(
        "libs/rewards/rewards.py", f"SCORE = '{space.nonce}'  # Not the other test's wheel."
    )
    assert printed(space, "rewards", "rewards.SCORE") == space.nonce
    assert [len(space.executed(kind)) for kind in BUILDING] == [1, 1, 0]


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("requirements.txt", "idna\n"),
        ("libs/rewards/pyproject.toml", PROJECT.replace("3.10", "3.9")),
    ],
)
def test_editing_what_is_asked_for_makes_the_lock_out_of_date(space, file, text):
    space.write(file, text)
    assert "is out of date" in space.bazel("build", "//images:team.digest", succeeds=False)


def test_a_new_patch_goes_into_the_stack_after_its_others(space):
    edit = "test -f MANIFEST.more; echo 'PATCHED = 7' >> six.py"
    space.bazel("run", "//third_party/tiny:team.patch", "--", "more", "sh", "-ec", edit)
    stack = (space.folder / "images/team/stack.yaml").read_text()
    assert "[patches/my fix.patch, patches/more.patch]" in stack
    assert printed(space, "six", "six.PATCHED") == "7"
