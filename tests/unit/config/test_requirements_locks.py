"""uv.lock and pylock.toml. The real uv writes some of the files, and says what they mean."""

import hashlib
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from support.packages import wheel
from support.server import FileServer
from verlforge.config.requirements.read import read_requirements
from verlforge.core.errors import UserError

A, B = "a" * 64, "b" * 64
COMMIT = "c" * 40
INDEX = [
    ("engine", "1.0", ["capped<2", "unwanted"]),
    ("engine", "2.0", ["capped<2", "speed; extra == 'fast'"]),
    ("trainer", "1.0", ["engine", "winonly; os_name == 'nt'", "never"]),
    ("picky", "1.0", ["forked<1"]),
    *((name, version, []) for name in ("capped", "forked") for version in ("1.0", "2.0")),
    *((name, "1.0", []) for name in ("speed", "winonly", "unwanted", "never", "linter")),
]
TEAM = """
[project]
name = "team"
version = "1"
requires-python = ">=3.10"
dependencies = [
    "member[train]",
    "forked==1.0; python_version < '3.12'",
    "forked==2.0; python_version >= '3.12'",
]
[project.optional-dependencies]
old = ["engine==1.0"]
new = ["engine[fast]==2.0"]
all = ["team[new]", "picky"]
empty = []
[dependency-groups]
dev = ["linter"]
legacy = ["engine==1.0"]
[tool.uv]
conflicts = [
    [{extra = "old"}, {extra = "new"}],
    [{extra = "old"}, {extra = "all"}],
    [{group = "legacy"}, {extra = "new"}],
    [{group = "legacy"}, {extra = "all"}],
]
override-dependencies = [
    "capped==2.0",
    "never; sys_platform == 'never'",
    {package = {name = "picky"}, dependencies = ["forked"]},
]
exclude-dependencies = ["unwanted"]
workspace = {members = ["member"]}
sources = {member = {workspace = true}}
"""
MEMBER = """
[project]
name = "member"
version = "1"
optional-dependencies = {train = ["trainer"]}
[build-system]
requires = ["setuptools"]
"""


def uv(folder, *arguments):
    command = [
        find_uv_bin(),
        *arguments,
        "--no-cache",
        f"--python={Path(sys.executable).resolve()}",
    ]
    done = subprocess.run(command, cwd=folder, env={}, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


@pytest.fixture(scope="module")
def locked_by_uv(tmp_path_factory):
    folder = tmp_path_factory.mktemp("uv")
    (folder / "team/member").mkdir(parents=True)
    (folder / "team/pyproject.toml").write_text(TEAM)
    (folder / "team/member/pyproject.toml").write_text(MEMBER)
    with FileServer() as server:
        for name, version, requires in INDEX:
            path = wheel(folder, name, version, requires=requires)
            server.publish(path.name, path.read_bytes())
            link = f'{path.name}#sha256={hashlib.sha256(path.read_bytes()).hexdigest()}"'
            page = server.files[f"/simple/{name}/"]
            server.files[f"/simple/{name}/"] = page.replace(f'{path.name}"'.encode(), link.encode())
        uv(folder / "team", "lock", f"--default-index={server.url}/simple")
    return folder


@pytest.fixture
def team(locked_by_uv, monkeypatch):
    monkeypatch.chdir(locked_by_uv)
    return Path("team")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def texts(lines):
    return sorted(line.text for line in lines)


def read(name, text, **choices):
    Path(name).write_text(text)
    return read_requirements(Path(name), **choices)


@pytest.mark.parametrize("exported", ["requirements.txt", "pylock.toml"])
@pytest.mark.parametrize(
    ("extras", "groups"),
    [([], []), (["old"], ["dev"]), (["new"], []), (["all", "empty"], []), ([], ["legacy"])],
)
def test_a_uv_lock_gives_what_uv_exports_from_it(team, extras, groups, exported):
    choices = [*(f"--extra={each}" for each in extras), *(f"--group={each}" for each in groups)]
    options = ["--frozen", "--offline", "--no-default-groups", "--no-emit-project"]
    (team / exported).unlink(missing_ok=True)
    uv(team, "export", *options, *choices, f"--output-file={exported}")
    for python in ("3.10", "3.12"):
        ours = read_requirements(team / "uv.lock", extras, groups, python)
        theirs = read_requirements(team / exported, python=python)
        assert (texts(ours.wheels), ours.hashes) == (texts(theirs.wheels), theirs.hashes)
        assert [p.folder for p in ours.projects] == [p.folder for p in theirs.projects]


def test_a_uv_lock_brings_its_authors_overrides(team):
    found = read_requirements(team / "uv.lock", ["all"])
    pins = ["capped==2.0", "engine==2.0", "forked==2.0", "picky==1.0", "speed==1.0", "trainer==1.0"]
    assert texts(found.wheels) == sorted([*pins, "member"])
    assert (texts(found.overrides), found.exclude) == (["capped==2.0"], ["never", "unwanted"])
    assert found.without_requirements == ["member", "picky"]
    content = Path("engine-2.0-py3-none-any.whl").read_bytes()
    assert found.hashes["engine"] == [hashlib.sha256(content).hexdigest()]
    assert [found.index_of["engine"].text] == texts(found.indexes)


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"extras": ["old", "new"]}, "new and old are declared to conflict"),
        ({"extras": ["all"], "groups": ["legacy"]}, "legacy are declared to conflict"),
        ({"extras": ["tpu"]}, "choose from all, empty, new, old"),
        ({"groups": ["docs"]}, "choose from dev, legacy"),
        ({"python": "3.9"}, "requires Python >=3.10"),
    ],
)
def test_a_choice_that_the_uv_lock_does_not_cover_is_an_error(team, choices, message):
    with pytest.raises(UserError, match=rf"(?s)team/uv\.lock:\d+: .*{message}"):
        read_requirements(team / "uv.lock", **choices)


def test_a_uv_workspace_with_no_project_at_its_top_gives_its_members():
    Path("member").mkdir()
    Path("member/pyproject.toml").write_text(MEMBER.replace('["trainer"]', "[]"))
    Path("pyproject.toml").write_text('[tool.uv.workspace]\nmembers = ["member"]')
    uv(".", "lock", "--offline")
    assert texts(read_requirements(Path("uv.lock")).wheels) == ["member"]


def uv_lock(source, rest=""):
    return f"""version = 1
[[package]]
name = "a"
version = "1.0"
source = {{{source}}}
{rest}
[[package]]
name = "team"
source = {{virtual = "."}}
dependencies = [{{name = "a"}}]
"""


def test_a_git_source_is_taken_at_its_commit():
    source = f'git = "https://git.example/a.git?subdirectory=libs%2Fa&branch=main#{COMMIT}"'
    found = read("uv.lock", uv_lock(source))
    assert texts(found.wheels) == [
        f"a @ git+https://git.example/a.git@{COMMIT}#subdirectory=libs/a"
    ]


def test_hashes_apply_only_where_every_file_has_a_sha256():
    source = 'registry = "https://corp.example/simple"'
    files = f'sdist = {{hash = "sha256:{A}"}}\nwheels = [{{hash = "sha256:{B}"}}]'
    assert read("uv.lock", uv_lock(source, files)).hashes == {"a": [A, B]}
    assert read("uv.lock", uv_lock(source, files.replace(f"sha256:{B}", "md5:00"))).hashes == {}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version = 2", ":1: only version 1"),
        ("", ":1: `version` is missing"),
        ("version = 1\n<<<<<<< HEAD\n", ":2: not valid TOML"),
        ("version = 1\nsupported-markers = [\"os_name == 'nt'\"]", ":2: the lock does not cover"),
        (uv_lock('path = "a-1.0-py3-none-any.whl"'), ":2: .* package file on disk"),
        (uv_lock('registry = "wheels"'), ":2: .* not an http or https URL"),
        (uv_lock('directory = "../a"'), ":2: .* inside the workspace"),
        (uv_lock('url = "https://x.example/a-1.0.tar.gz"'), ":2: .* not a wheel"),
        (uv_lock(f'git = "https://x.example/a?lfs=true#{COMMIT}"'), ":2: .*`lfs`"),
        (uv_lock('virtual = "a"', 'dependencies = [{name = "b"}]'), ":2: .* one entry for 'b'"),
    ],
)
def test_a_uv_lock_that_cannot_be_followed_is_an_error_with_its_line(text, message):
    with pytest.raises(UserError, match=rf"^uv\.lock{message}"):
        read("uv.lock", text)


PYLOCK = f"""lock-version = "1.0"
created-by = "a test"
requires-python = "==3.12.4"
extras = ["gpu"]
dependency-groups = ["dev"]
default-groups = ["default"]
[[packages]]
name = "a"
marker = "'default' in dependency_groups"
index = "https://corp.example/simple/"
wheels = [{{url = "https://corp.example/a-1.0-py3-none-any.whl", hashes = {{sha256 = "{A}"}}}}]
[[packages]]
name = "b"
marker = "'gpu' in extras"
archive = {{url = "https://x.example/b-1-py3-none-any.whl", hashes = {{sha256 = "{B}"}}}}
[[packages]]
name = "c"
marker = "'dev' in dependency_groups"
vcs = {{type = "git", url = "https://git.example/c", commit-id = "{COMMIT}"}}
"""


def test_a_pylock_gives_its_default_groups_and_what_is_chosen():
    assert texts(read("pylock.toml", PYLOCK).wheels) == ["a==1.0"]
    found = read("pylock.team.toml", PYLOCK, extras=["GPU"], groups=["dev"])
    assert [(line.text, line.origin) for line in found.wheels] == [
        ("a==1.0", "pylock.team.toml:7"),
        ("b @ https://x.example/b-1-py3-none-any.whl", "pylock.team.toml:12"),
        (f"c @ git+https://git.example/c@{COMMIT}", "pylock.team.toml:16"),
    ]
    assert (found.hashes, found.without_requirements) == ({"a": [A], "b": [B]}, ["a", "b", "c"])
    assert texts(found.indexes) == ["https://corp.example/simple"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"1.0"', '"2.0"', ":1: .*not supported"),
        ("3.12.4", "3.11.4", ":3: this requires Python"),
        ('["gpu"]', '["cpu"]', ":4: there is no extra named 'gpu'"),
        ('name = "c"', 'name = "a"', ":16: .*Multiple packages"),
        ("commit-id", "commit", ":16: .*commit-id"),
        ('"git"', '"hg"', ":16: c is not in a git repository"),
        ('url = "https://x.example/', 'path = "', ":12: .*package file on disk"),
    ],
)
def test_a_pylock_that_cannot_be_followed_is_an_error_with_its_line(old, new, message):
    with pytest.raises(UserError, match=rf"^pylock\.toml{message}"):
        read("pylock.toml", PYLOCK.replace(old, new), extras=["gpu"], groups=["dev"])
