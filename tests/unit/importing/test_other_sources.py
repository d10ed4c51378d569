"""Images and the output of `pip freeze`, and what the command does to the workspace."""

import json

import pytest

from support import importing, moving
from verlforge.core.errors import UserError

SITE = "usr/local/lib/python3.11/site-packages"
FREEZE = """\
ray==2.50.0
numpy @ file:///home/conda/feedstock_root/build_artifacts/numpy_1/work/dist/numpy-2.1.0-cp312-none-any.whl#sha256=0
PyYAML @ file:///croot/pyyaml_1/work
conda @ file:///croot/conda_1/work
torch==2.8.0+rocm6.4
-e git+https://git.example/tools@0123abc#egg=team_tools
# Editable install with no version control (rewards==1.0)
-e ./rewards
mine @ file:///home/me/mine
"""


@pytest.fixture
def imported(tmp_path, monkeypatch, capsys):
    def run(files, source="source"):
        importing.write(tmp_path / "work", files)
        return importing.run_import(tmp_path / "work", monkeypatch, capsys, [source, "--offline"])

    return run


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_pip_freeze(imported, encoding):
    text = FREEZE.replace("\n", "\r\n").encode(encoding)
    result = imported({"source": text, "rewards/pyproject.toml": moving.pyproject("rewards")})
    assert result.keys["wheels"] == [
        "ray==2.50.0",
        "numpy==2.1.0",
        "pyyaml",
        "torch==2.8.0",
        "team-tools @ git+https://git.example/tools@0123abc",
    ]
    assert (result.definition().stack.vendor, result.keys["native"]) == ("rocm", ["//rewards"])
    assert "source:5: torch" in result.to_do and "source:9: mine" in result.to_do
    assert "source:3: PyYAML" in result.differs and "source:4: conda" in result.not_needed


def test_an_image_gives_its_packages_and_settings(imported):
    debs = {"git": "Depends: libz1\n", "libz1": "", "less": "", "bash": "Essential: yes\n"}
    direct = {"url": "https://me:hunter2@git.example/a", "vcs_info": {"commit_id": "0123abc"}}
    files = importing.DEBIAN | {
        "var/lib/dpkg/status": "\n".join(
            f"Package: {name}\nStatus: install ok installed\n{more}" for name, more in debs.items()
        ),
        "var/lib/apt/extended_states": "Package: less\nAuto-Installed: 1\n",
        f"{SITE}/a-1.dist-info/METADATA": "Name: a\nVersion: 1\n",
        f"{SITE}/a-1.dist-info/direct_url.json": json.dumps(direct),
    }
    settings = {"Env": ["PATH=/opt/bin:/usr/local/bin", "HF_TOKEN=hunter2"], "User": "1000"}
    settings |= {"Entrypoint": ["serve"], "ExposedPorts": {"80/tcp": {}}, "WorkingDir": "/app"}
    history = [{"created_by": "RUN |1 X=hunter2 /bin/sh -c make # buildkit"}]
    result = imported({"source": importing.saved_image(files, settings, history)})
    assert result.keys == {
        "format": 1,
        "vendor": "cpu",
        "python": "3.11",
        "apt": {"suites": ["bookworm"]},
        "debs": ["git"],
        "wheels": ["a @ git+https://git.example/a@0123abc", "six==1.0"],
        "env": {"PATH": "/opt/bin:${PATH}"},
        "workdir": "/app",
        "user": "1000",
        "entrypoint": ["serve"],
        "expose": ["80/tcp"],
    }
    assert "step 1: make" in result.to_do and "hunter2" not in result.text + result.output
    result.definition()


@pytest.mark.parametrize(
    ("module", "repository"),
    [("", "@verlforge"), ('bazel_dep(name = "verlforge", repo_name = "forge")', "@forge")],
)
def test_the_target_and_the_next_commands_name_verlforge(imported, tmp_path, module, repository):
    result = imported({"source": "six==1", "MODULE.bazel": module})
    assert (tmp_path / "work/images/BUILD.bazel").read_text() == (
        f'load("{repository}//:defs.bzl", "verl_image")\n\nverl_image(name = "team")\n'
    )
    assert f"bazel run {repository}//tools:lock -- team" in result.output


def test_a_stack_is_never_overwritten_and_its_target_is_added_once(imported, tmp_path):
    start = 'load("//:defs.bzl", "verl_image")\n\nverl_image(name = "other")\n'
    text = imported({"source": "six==1", "images/BUILD.bazel": start}).text
    with pytest.raises(UserError, match="images/team already has a stack"):
        imported({"source": "six==2"})
    stack = tmp_path / "work/images/team/stack.yaml"
    assert stack.read_text() == text
    stack.unlink()
    imported({})
    build = (tmp_path / "work/images/BUILD.bazel").read_text()
    assert build == f'{start}\nverl_image(name = "team")\n'


@pytest.mark.parametrize(
    ("source", "problem"),
    [("Dockerfil", "there is no file Dockerfil"), ("source", "source:1: this is neither")],
)
def test_another_source_is_an_error(imported, source, problem):
    with pytest.raises(UserError, match=problem):
        imported({"source": "Some words.\n"}, source)
