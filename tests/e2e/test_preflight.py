"""An upstream stack with many faults shows them all in one run, and compiles nothing."""

import contextlib
from types import SimpleNamespace

import pytest

from support.server import FileServer
from support.services import GitServer
from support.workspace import Workspace

UPSTREAM = "--config=upstream"
LOCK = ("run", UPSTREAM, "//tools:lock", "--", "team")
STACK, LOCK_FILE = "images/team/stack.upstream.yaml", "images/team/lock.upstream.json"
COMPILING = ("RecordBuild", "CompileShard", "BuildWheel", "BuildFiles")
RECIPES = {
    "sound": "build: {wheels: [setuptools], shards: 2}",
    "patched": "patches: [a.patch]\nbuild: {wheels: [setuptools], prepare: [grep -q 1 value]}",
    "library": 'patches: [a.patch]\nbuild: {install: [install -D value "$DESTDIR/opt/value"]}',
    "needy": "build: {wheels: [setuptools]}",
    "fetching": 'build: {wheels: [setuptools], downloads: ["URL/data"]}',
}
SETUP = """\
from setuptools import Extension, setup
setup(name={!r}, version="1", install_requires={}, ext_modules=[Extension({!r}, ["a.c"])])
"""
PATCH = "--- a/value\n+++ b/value\n@@ -1 +1 @@\n-0\n+1\n"


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """The servers, and a stack that is locked and has no fault."""
    folder = tmp_path_factory.mktemp("preflight")
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(FileServer())
        git = stack.enter_context(GitServer(folder / "git"))
        space = Workspace(folder)
        stack.callback(space.remove)
        server.files["/data"] = space.nonce.encode()
        for name, rest in RECIPES.items():
            setup = SETUP.format(name, ["six==1.16.0"] * (name == "needy"), name)
            git.commit(name, {"setup.py": setup, "a.c": f"int a; // {space.nonce}", "value": "0\n"})
            source = f'source: {{git: "{git.url}/{name}", revision: main, project: {name}==1}}'
            recipe = f"format: 1\n{source}\nrequires: []\n{rest.replace('URL', server.url)}"
            space.write(f"third_party/{name}/package.yaml", recipe)
            space.write(f"third_party/{name}/a.patch", PATCH)
        space.edit("third_party/needy/package.yaml", "[]", "[six==1.16.0]")
        space.write(STACK, f"format: 1\nextends: toy_cpu\nnative: [{', '.join(RECIPES)}]\n")
        space.declare(images=["team"], packages=RECIPES)
        space.bazel(*LOCK)
        yield SimpleNamespace(server=server, space=space)


@pytest.fixture
def space(world):
    with world.space.restored(), world.server.restored():
        yield world.space


def failure(space, *arguments):
    output = space.bazel(*arguments, succeeds=False)
    assert "Traceback" not in output, output
    return output


def test_locking_reports_every_failure(world, space):
    url, locked = world.server.url, (space.folder / LOCK_FILE).read_text()
    space.edit("third_party/sound/package.yaml", "main", "no-such-branch")
    space.edit("third_party/patched/package.yaml", "[setuptools]", "[setuptools<0]")
    space.edit("third_party/library/package.yaml", "{install", "{debs: [no-such-deb], install")
    sources = f'/lost", "{url}/gone"], sources: {{more: {{url: "{url}/more.tar"}}}}'
    space.edit("third_party/fetching/package.yaml", '/data"]', sources)
    space.edit(STACK, "native", "wheels: [six>1.16.0]\nnative")
    output = failure(space, *LOCK)
    causes = ["no-such-branch", "setuptools<0", "no-such-deb", "/lost", "/gone", "/more.tar"]
    listed = output.partition("error: there are 7 failures.")[2]
    assert all(cause in listed for cause in [*causes, "six>1.16.0"]), output
    assert listed.count("Fix: ") == 8

    # Without these wheels, uv would look for them on the index.
    wheels = ", ".join(f"{url}/{name}-1-py3-none-any.whl" for name in "ab")
    space.edit(STACK, "six>1.16.0", wheels)
    listed = failure(space, *LOCK).partition("error: there are 7 failures.")[2]
    assert "/a-1-py3" in listed and "/b-1-py3" in listed and "uv cannot" not in listed
    assert (space.folder / LOCK_FILE).read_text() == locked


def test_a_build_reports_every_failure_before_it_compiles(world, space):
    with space.restored(), world.server.restored():
        space.edit("third_party/needy/package.yaml", "six==1.16.0", "six>=1.17")
        space.bazel(*LOCK)
        for name in ("patched", "library"):
            space.edit(f"third_party/{name}/a.patch", "-0", "-9")
        del world.server.files["/data"]
        for target in ("//images:team.digest", "//images:team.preflight"):
            output = failure(space, "build", UPSTREAM, target)
            for cause in (
                "third_party/patched/a.patch does not apply",
                "third_party/library/a.patch does not apply",
                "third_party/patched/package.yaml: command 1 of `build.prepare` failed",
                "needy/package.yaml: the source requires six==1.16.0, but the image's lock has 1.",
                "cannot download data",
            ):
                assert cause in output
            assert space.executed(*COMPILING) == []

        shell = ("run", UPSTREAM, "//third_party/patched:team.shell", "--", "cat", "value")
        assert space.bazel(*shell).endswith("0\n")
        space.bazel("build", UPSTREAM, "//third_party/patched:team.patch")
        space.bazel("build", UPSTREAM, "--no//tools/rules:preflight", "//third_party/sound:team")
        assert space.executed("RecordBuild") and space.executed("CompileShard")

    space.bazel("build", UPSTREAM, "//images:team.preflight")
    assert space.executed("CheckSource") and space.executed(*COMPILING) == []
    space.bazel("build", UPSTREAM, "//images:team.digest")
    # The gate changed no key of the package that was built without it.
    assert space.executed("RecordBuild", "CompileShard") == []
    assert len(space.executed("BuildWheel", "BuildFiles")) == len(RECIPES) - 1
