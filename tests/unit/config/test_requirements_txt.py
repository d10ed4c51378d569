"""pip's requirements files."""

from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from packageurl.contrib.purl2url import get_repo_url
from packaging.requirements import Requirement

from verlforge.config import workspace
from verlforge.config.requirements.model import Line, LocalProject
from verlforge.config.requirements.read import read_requirements
from verlforge.core.errors import UserError

A, B, C = (letter * 64 for letter in "abc")
REWARDS = {"rewards/pyproject.toml": '[project]\nname = "Team_Rewards"\n'}
WHEEL = "https://files.example/x/Flash_Attn-2.8+cu12-cp312-cp312-linux_x86_64.whl"
GIT = "git+https://git.example/org/Mega_Tron.git"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(text, others=None, name="r.txt", **choices):
    for path, content in {name: text, **REWARDS, **(others or {})}.items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_requirements(Path(name), **choices)


def texts(lines):
    return [line.text for line in lines]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("Ray [Default , tune] >= 2.5 # why", "ray[default,tune]>=2.5"),
        ("zope.interface (==6)", "zope-interface==6"),
        ("a==1;sys_platform=='linux' and platform_machine=='x86_64'", "a==1"),
        ("a; python_full_version >= '3.12.4'", "a"),
        ("a \\\n  ==1", "a==1"),
        ("rewards", "rewards"),
        (WHEEL, f"flash-attn @ {WHEEL}"),
        (f"{WHEEL} ; os_name == 'posix'", f"flash-attn @ {WHEEL}"),
        (f"flash_attn[x]@{WHEEL}", f"flash-attn[x] @ {WHEEL}"),
        (GIT, f"mega-tron @ {GIT}"),
        (f"{GIT}@release/1.0#egg=core[dev]", f"core[dev] @ {GIT}@release/1.0"),
        (f"{GIT}@v1#subdirectory=./sub/", f"sub @ {GIT}@v1#subdirectory=sub"),
        (f"-e {GIT}@v1+x#egg=core&subdirectory=py", f"core @ {GIT}@v1+x#subdirectory=py"),
        (f"core[a] @ {GIT}@v1 ; os_name == 'posix'", f"core[a] @ {GIT}@v1"),
        ("a @ git+ssh://git@git.example/a@v1", "a @ git+ssh://git@git.example/a@v1"),
        ("a @ git+https://${TOKEN}@git.example/a", "a @ git+https://git.example/a"),
        ("a @ git+https://me:${TOKEN}@git.example/a", "a @ git+https://git.example/a"),
    ],
)
def test_a_requirement_is_normalised(line, expected):
    assert read(f"# first\n\n{line}").wheels == [Line(expected, "r.txt:3")]


@pytest.mark.parametrize(
    "line",
    [
        "./rewards[gpu]",
        "rewards/[gpu] ; os_name == 'posix'",
        "-e rewards[gpu]",
        "-e ./rewards[gpu]; os_name == 'posix'",
        '--editable="./rewards[gpu]"',
        "team-rewards[gpu] @ ./rewards",
        "team-rewards[gpu] @ file:rewards",
        "-e team-rewards[gpu] @ ./rewards",
        "-e file:rewards#egg=team-rewards[gpu]",
        "team-rewards[gpu] @ file:///${PROJECT_ROOT}/rewards",
    ],
)
def test_a_folder_is_a_local_project_with_the_name_that_it_states(line):
    found = read(line)
    assert texts(found.wheels) == ["team-rewards[gpu]"]
    assert found.projects == [LocalProject(Path("rewards"), "r.txt:1")]


def test_a_folder_is_looked_for_from_the_files_folder_upwards():
    others = {
        "team/pyproject.toml": '[project]\nname = "inner"',
        "pyproject.toml": '[project]\nname = "outer"',
    }
    found = read("-e .\n./rewards\n", others, name="team/requirements/dev.txt")
    assert [str(project.folder) for project in found.projects] == ["team", "rewards"]


def test_includes_are_relative_to_their_file_and_are_watched():
    others = {"q/base.txt": "b\n-c../pins.txt", "pins.txt": f"c<2 --hash sha256:{A}"}
    found = read("a\n-r q/base.txt\n--requirement=./q/../q/base.txt", others)
    assert found.wheels == [Line("a", "r.txt:1"), Line("b", "q/base.txt:1")]
    assert (found.constraints, found.hashes) == ([Line("c<2", "pins.txt:1")], {"c": [A]})
    with pytest.raises(UserError):
        read("-r later.txt")
    expected = {str(Path(name).resolve()) for name in ("r.txt", "later.txt", *others)}
    assert expected <= set(workspace.watched_paths())


COMPILED = f"""\
# Compiled, with a café in the comment
--index-url https://user:secret@Corp.example/simple/
--trusted-host corp.example
--require-hashes

numpy==1.26 ; python_full_version < '3.11' \\
    --hash=sha256:{A}
numpy==2.3 ; python_full_version >= '3.11' \\
    --hash=sha256:{C} \\
    --hash=sha256:{B}
    # via team
pywin32 @ file:///C:/wheels/pywin32.whl ; sys_platform == 'win32'
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", " \n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_compiled_file_gives_one_version_however_it_was_saved(encoding, newline):
    found = read(COMPILED.replace("\n", newline).encode(encoding))
    assert (found.wheels, found.hashes) == ([Line("numpy==2.3", "r.txt:8")], {"numpy": [B, C]})
    assert found.indexes == [Line("https://corp.example/simple", "r.txt:2")]


def test_markers_are_decided_for_the_images_python():
    found = read(COMPILED, python="3.10")
    assert (texts(found.wheels), found.hashes) == (["numpy==1.26"], {"numpy": [A]})


def test_pypi_is_not_reported_as_an_index():
    pypi = get_repo_url("pkg:pypi/a").replace("/project/a/", "/simple")
    found = read(f"-i {pypi}\n--extra-index-url https://${{USER}}:${{KEY}}@corp.example/s")
    assert texts(found.indexes) == ["https://corp.example/s"]


def test_a_file_must_have_a_hash_that_every_list_allows():
    first = read(f"a==1 --hash=sha256:{A} --hash=sha256:{B}\n{WHEEL}#sha256={C}")
    assert (first + read(f"a==1 --hash=sha256:{B}")).hashes == {"a": [B], "flash-attn": [C]}
    with pytest.raises(UserError, match=r"r\.txt:1 and s\.txt:2: .* no hash in common"):
        first + read(f"\nA==2 --hash=sha256:{C}", name="s.txt")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("a=1", "not a requirement"),
        ("pip install a", "not a requirement"),
        ("<<<<<<< HEAD", "not a requirement"),
        ("a; os_name ~= 'x'", "cannot be evaluated"),
        ("a==${VERSION}", "${VERSION} is not expanded"),
        (f"{GIT}@${{REF}}", "${REF} is not expanded"),
        ("-i ${INDEX}", "${INDEX} is not expanded"),
        ("-i ./wheels", "not an http or https URL"),
        ("-f https://me:secret@x.example", "--find-links is not supported"),
        ("--no-binary :all:", "native package"),
        ("a --no-deps", "without_requirements"),
        ("--pre", "NAME>=2.0rc1"),
        ("--colour https://me:secret@x.example", "--colour not recognized"),
        ("-r 'open", "No closing quotation"),
        ("--require-hashes a", "after an option"),
        (f"--hash=sha256:{A}", "belongs to no requirement"),
        ("a --hash=sha256:abc", "64 hexadecimal digits"),
        (f"a --hash=sha512:{A}{A}", "64 hexadecimal digits"),
        (f"{GIT} --hash=sha256:{A}", "no file to compare"),
        ("-r r.txt", "includes itself"),
        ("-r missing.txt", "no file 'missing.txt'"),
        ("-r ../outside.txt", "inside the workspace"),
        ("-r https://x.example/r.txt", "from a URL"),
        ("../rewards", "inside the workspace"),
        ("./nothing", "no nothing/pyproject.toml"),
        ("other @ ./rewards", "is named team-rewards, not other"),
        ("a @ file:///croot/a_1/work", "pip list --format=freeze"),
        ("dist/a-1-py3-none-any.whl", "package file on disk"),
        ("a @ https://x.example/a-1.tar.gz", "not a wheel"),
        (f"a @ {WHEEL}", "a wheel of flash-attn"),
        ("a @ git+https://me:secret@git.example/a", "~/.netrc"),
        ("git+https://secret@git.example/a", "~/.netrc"),
        ("a @ git+https://me:secret/x@git.example/a", "not valid"),
        ("a @ git+https://me:secret/x@git.example/a b", "not a requirement"),
        ("hg+https://hg.example/a#egg=a", "not supported"),
        ("-e git+git@git.example:org/a.git#egg=a", "git+ssh://git@HOST"),
        (f"{GIT}@--upload-pack=x", "not a tag"),
        (f"{GIT}#subdirectory=../x", "outside the repository"),
        (f"{GIT}#lfs=true", "'lfs' after the #"),
    ],
)
def test_what_cannot_be_followed_is_an_error_with_its_line(line, cause):
    with pytest.raises(UserError) as raised:
        read(f"ok\n{line}\n")
    assert str(raised.value).startswith("r.txt:2: ")
    assert cause in str(raised.value)
    assert "secret" not in str(raised.value)


def test_a_constraint_cannot_have_a_url():
    with pytest.raises(UserError, match=r"c\.txt:1: a constraint"):
        read("-c c.txt", {"c.txt": f"a @ {GIT}"})


@pytest.mark.parametrize(
    ("name", "fix"),
    [
        ("poetry.lock", "poetry export"),
        ("Pipfile", "pipenv requirements"),
        ("environment.yml", "`conda`"),
        ("setup.py", "pip-compile"),
        ("r.txt", "remove `extras`"),
    ],
)
def test_other_kinds_of_file_and_needless_extras_are_errors(name, fix):
    with pytest.raises(UserError, match=fix):
        read("a", name=name, extras=["gpu"])


PIECES = [*"a1 \n\\#;@[]./'\"=%:&\0é", "-e ", "-r ", "-i ", "--hash=", "file:", "${X}", "#egg="]
PIECES += ["https://", "#subdirectory=", "os_name", "==", "rewards", "a @ ", GIT, WHEEL]


@settings(max_examples=400, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_any_text_gives_normalised_requirements_or_an_error_with_a_line(text):
    try:
        wheels = texts(read(text).wheels)
    except UserError as error:
        problem = error.problem
    else:
        assert wheels == [str(Requirement(each)) for each in wheels]
        return
    assert problem.startswith("r.txt:")
