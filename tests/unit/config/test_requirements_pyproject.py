"""The dependencies in a pyproject.toml."""

from pathlib import Path

import pytest

from verlforge.config.requirements.model import Line
from verlforge.config.requirements.pyproject import dependencies_of, read_project
from verlforge.config.requirements.read import read_requirements
from verlforge.core.errors import UserError

HEAD = '[project]\nname = "Team"\n'
TEAM = f"""{HEAD}version = "1.0"
dependencies = [
    # "numpy" is old
    "numpy",
    "colorama; os_name == 'nt'",
]
[project.optional-dependencies]
GPU = ["torch>=2", "team[math]"]
math = ["sympy; python_version >= '3.11' or os_name == 'nt'", "team[gpu]; os_name == 'nt'"]
[dependency-groups]
test = ["pytest", "team[math]"]
Dev = ["ruff", {{include-group = "test"}}]
"""


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(files):
    for path, content in files.items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(content.encode())


def read(text, extras=(), groups=()):
    write({"pyproject.toml": text})
    return read_requirements(Path("pyproject.toml"), extras, groups)


def texts(lines):
    return [line.text for line in lines]


@pytest.mark.parametrize(
    ("extras", "groups", "expected"),
    [
        ([], [], ["numpy"]),
        (["gpu"], [], ["numpy", "torch>=2", "sympy"]),
        ([], ["dev"], ["numpy", "ruff", "pytest", "sympy"]),
    ],
)
def test_extras_and_groups_add_to_the_dependencies(extras, groups, expected):
    found = read(TEAM, extras, groups)
    assert (texts(found.wheels), found.projects) == (expected, [])


def test_each_requirement_has_its_line_also_with_a_bom_and_crlf():
    found = read("\ufeff" + TEAM.replace("\n", "\r\n"), ["gpu"], ["test"])
    lines = {line.text: line.origin.removeprefix("pyproject.toml:") for line in found.wheels}
    assert lines == {"numpy": "6", "torch>=2": "10", "sympy": "11", "pytest": "13"}


def test_a_file_may_have_only_groups():
    text = '[dependency-groups]\ndev = ["a"]\n[tool.uv]\ndev-dependencies = ["b"]'
    assert texts(read(text, groups=["dev"]).wheels) == ["a", "b"]


def test_a_project_has_the_requirements_of_its_extras_but_not_of_its_groups():
    write({"team/pyproject.toml": TEAM})
    project = read_project(Path("team"))
    assert (project.name, project.version, project.extras) == ("team", "1.0", ["gpu", "math"])
    assert project.build_requires == ["setuptools", "wheel"]
    of_math = ["numpy", 'sympy; extra == "math"']
    of_gpu = ['torch>=2; extra == "gpu"', 'sympy; extra == "gpu"']
    assert set(texts(project.requirements.wheels)) == {*of_math, *of_gpu}
    assert texts(read_project(Path("team"), extras=["math"]).requirements.wheels) == of_math


def test_setuptools_may_keep_the_dependencies_in_files():
    text = f"""{HEAD}dynamic = ["version", "dependencies", "optional-dependencies"]
[build-system]
requires = ["Setuptools>=70", "tomli; python_version < '3.11'"]
[tool.setuptools.dynamic]
dependencies = {{file = ["a.txt", "b.txt"]}}
optional-dependencies.gpu = {{file = "gpu.txt"}}
"""
    write({"p/pyproject.toml": text, "p/a.txt": "# c\na", "p/b.txt": "b", "p/gpu.txt": "g"})
    project = read_project(Path("p"))
    assert (project.version, project.build_requires) == (None, ["setuptools>=70"])
    assert project.requirements.wheels == [
        Line("a", "p/a.txt:2"),
        Line("b", "p/b.txt:1"),
        Line('g; extra == "gpu"', "p/gpu.txt:1"),
    ]
    assert dependencies_of(text, "there") is None


def test_the_text_alone_gives_the_requirements_with_their_markers():
    assert dependencies_of(TEAM, "there") == [
        "numpy",
        'colorama; os_name == "nt"',
        'torch>=2; extra == "gpu"',
        'team[math]; extra == "gpu"',
        'sympy; (python_version >= "3.11" or os_name == "nt") and extra == "math"',
        'team[gpu]; os_name == "nt" and extra == "math"',
    ]
    assert dependencies_of(HEAD, "there") == []
    assert dependencies_of("[tool.ruff]", "there") is None


SOURCES = f"""{HEAD}dependencies = ["core[x]>=1", "fa", "near", "member", "plain @ {{root:uri}}/p"]
[project.optional-dependencies]
cpu = ["torch"]
gpu = ["torch"]
[tool.uv]
conflicts = [[{{extra = "cpu"}}, {{extra = "gpu"}}]]
constraint-dependencies = ["numpy<3"]
override-dependencies = ["t==5; extra == 'gpu'", "t==4; extra != 'gpu'", "gone; os_name == 'no'"]
exclude-dependencies = ["Open_CV"]
dependency-metadata = [{{name = "core", version = "1", requires-dist = ["einops"]}}]
workspace = {{members = ["libs/*"], exclude = ["libs/broken"]}}
[tool.uv.sources]
Core = {{git = "https://git.example/core", tag = "v1", subdirectory = "py"}}
fa = [
    {{url = "https://x.example/fa-1-py3-none-win32.whl", marker = "os_name == 'nt'"}},
    {{url = "https://x.example/fa-1-py3-none-any.whl", marker = "os_name != 'nt'"}},
]
near = {{path = "libs/../near", editable = true}}
member = {{workspace = true}}
torch = [{{index = "cpu", extra = "cpu"}}, {{index = "gpu", extra = "gpu"}}]
[[tool.uv.index]]
name = "cpu"
url = "https://torch.example/cpu"
explicit = true
[[tool.uv.index]]
name = "gpu"
url = "https://torch.example/gpu"
explicit = true
[[tool.uv.index]]
url = "https://corp.example/simple"
"""
FOLDERS = {
    "near/pyproject.toml": '[project]\nname = "near"',
    "p/pyproject.toml": '[project]\nname = "plain"',
    "libs/m/pyproject.toml": '[project]\nname = "member"\ndependencies = ["near"]',
    "libs/broken/pyproject.toml": "[",
}


def test_uvs_sources_and_settings_are_followed():
    write(FOLDERS)
    found = read(SOURCES, ["gpu"])
    assert texts(found.wheels) == [
        "core[x] @ git+https://git.example/core@v1#subdirectory=py",
        "fa @ https://x.example/fa-1-py3-none-any.whl",
        *("near", "member", "plain", "torch", "einops"),
    ]
    assert [str(project.folder) for project in found.projects] == ["near", "libs/m", "p"]
    assert texts(found.indexes) == ["https://torch.example/gpu", "https://corp.example/simple"]
    assert found.index_of == {"torch": Line("https://torch.example/gpu", "pyproject.toml:29")}
    assert (texts(found.constraints), texts(found.overrides)) == (["numpy<3"], ["t==5"])
    assert (found.exclude, found.without_requirements) == (["gone", "open-cv"], ["core"])


def test_a_member_of_a_uv_workspace_inherits_its_sources():
    write({**FOLDERS, "pyproject.toml": SOURCES})
    projects = read_project(Path("libs/m")).requirements.projects
    assert [project.folder for project in projects] == [Path("near")]


@pytest.mark.parametrize(
    ("extras", "groups", "message"),
    [
        (["tpu"], [], "no extra named 'tpu'.\nFix: choose from cpu, gpu."),
        ([], ["dev"], "no group named 'dev'"),
        (["cpu", "gpu"], [], "pyproject.toml:8: cpu and gpu are declared to conflict"),
    ],
)
def test_unknown_or_conflicting_choices_are_errors(extras, groups, message):
    write(FOLDERS)
    with pytest.raises(UserError, match=message):
        read(SOURCES, extras, groups)


NEEDS_A = 'dependencies = ["a"]\n[tool.uv.sources]\n'


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ('dependencies = ["a" "b"]\n', 3, "not valid TOML"),
        ('dependencies = "a"', 3, "`project.dependencies` must be a list"),
        ('dependencies = [\n"a",\n"b=1"]', 5, "not a requirement"),
        ('dependencies = ["team[no]"]', 3, "no extra named 'no'"),
        ('dynamic = ["dependencies"]', 3, "only running the build"),
        ('requires-python = "<3.12"', 3, "the image has Python 3.12"),
        ('requires-python = "3.12"', 3, "not a range of versions"),
        ('[tool.uv]\nexclude-newer = "2026-01-01"', 4, "name uv.lock"),
        ('[tool.uv]\noverride-dependencies = [{package = {name = "a"}}]', 4, "name uv.lock"),
        ('[tool.uv]\noverride-dependencies = ["a @ git+https://x.example/a"]', 4, "from a URL"),
        (NEEDS_A + 'a = {index = "corp"}', 5, "no index is named 'corp'"),
        (NEEDS_A + "a = {workspace = true}", 5, "no member"),
        (NEEDS_A + 'a = {path = "../a"}', 5, "inside the workspace"),
        (NEEDS_A + 'a = {path = "a-1-py3-none-any.whl"}', 5, "package file on disk"),
        (NEEDS_A + 'a = {git = "https://x.example/a", lfs = true}', 5, "`lfs`"),
        (NEEDS_A + 'a = {git = "https://x.example/a", path = "a"}', 5, "exactly one place"),
        (NEEDS_A + 'a = {git = "https://me:secret@x.example/a"}', 5, "~/.netrc"),
    ],
)
def test_what_cannot_be_followed_is_an_error_with_its_line(text, line, cause):
    with pytest.raises(UserError) as raised:
        read(HEAD + text)
    assert str(raised.value).startswith(f"pyproject.toml:{line}: ")
    assert cause in str(raised.value)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"p/setup.py": ""}, "there is no p/pyproject.toml"),
        ({"p/pyproject.toml": '[tool.poetry]\nname = "p"'}, "poetry export"),
    ],
)
def test_a_project_needs_a_project_table(files, message):
    write(files)
    with pytest.raises(UserError, match=message):
        read_project(Path("p"))
