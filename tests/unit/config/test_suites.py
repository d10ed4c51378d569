import os
import posixpath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.packages import locked
from verlforge.config.suite_lock import read_suite_lock
from verlforge.config.suites import load_catalog
from verlforge.config.verl_config import load_config
from verlforge.core.errors import UserError
from verlforge.plan.install_report import installed_versions, report_command
from verlforge.testing.env_vars import apply_env_vars

VERSIONS = installed_versions(
    [
        locked("ray", version="2.54.1"),
        locked("liger-kernel", version="0.8.7"),
        locked("megatron-core", version="0.18.0"),
        locked("pytorch", "conda", details={"provides": "torch==2.13.0"}),
        locked("git", "deb", "1:2.47"),
    ]
)


def config(tmp_path, text):
    (tmp_path / "c.yml").write_text(text)
    return load_config(tmp_path / "c.yml")


def test_keys_of_tensorrt_llms_own_are_let_through(tmp_path):
    text = (
        'other: 1\nverl_config:\n  repo_url: "u"\n  repo_tag: 0123456\n  test_dir: tests/\n  gpu: x'
    )
    loaded = config(tmp_path, text)
    assert (loaded.repo_tag, loaded.test_dir) == ("0123456", "tests")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("required_model: []", ":2: .*did you mean 'required_models'"),
        ("required_models: [Qwen2.5]", ":2: .*'Qwen2.5' is not Org/Name"),
        ("env_vars: [PATH]", ":2: .*'PATH' is not NAME=VALUE"),
        ("repo_tag: v1", ":1: .*both `repo_url` and `repo_tag`"),
        ("ci_model_cache: models", ":2: .*not an absolute path"),
    ],
)
def test_a_faulty_configuration_is_explained(tmp_path, line, message):
    with pytest.raises(UserError, match=f"c.yml{message}"):
        config(tmp_path, f"verl_config:\n  {line}")


@pytest.mark.parametrize(
    "entry", ["excluded_files: {a.py: {}}", "files: {a.py: {expected_failures: {t: ' '}}}"]
)
def test_an_exclusion_or_expected_failure_needs_its_reason(tmp_path, entry):
    (tmp_path / "s.yaml").write_text(f"format: 1\nimages: {{cpu: a, rocm: a, cuda: a}}\n{entry}")
    with pytest.raises(UserError, match=r"s\.yaml:3: .*reason"):
        load_catalog(tmp_path / "s.yaml")


def test_format_1_of_the_lock_opens_whole(tmp_path):
    (tmp_path / "lock.json").write_text("""{"format": 1,
      "pins": {"model O/N": {"kind": "model", "name": "O/N", "commit": "c",
                             "files": [{"path": "p", "size": 1, "sha256": "s"}]}},
      "source": {"requested": "r", "commit": "d", "listed_for": "l", "tests": {"t.py": ["O/N"]}}
    }""")
    lock = read_suite_lock(tmp_path / "lock.json")
    assert (lock.pins["model O/N"].files[0].sha256, lock.source.tests) == ("s", {"t.py": ["O/N"]})


@pytest.mark.parametrize(
    ("assignment", "value"),
    [
        ('X="${A}/lib:$A"', "/a/lib:/a"),
        ("X=k=v", "k=v"),
        ("X='$A'", "'/a'"),
        ("X=http://h:1/$UNSET", "http://h:1/"),
        ("X=$UNSET", ""),
        ("X=$A:$UNSET", "/a"),
        ("X=5$", "5$"),
        ('LD_LIBRARY_PATH="${A}/lib:$LD_LIBRARY_PATH"', "/a/lib"),
        ("PATH=${UNSET}/bin:$A:$UNSET:/b", "/a:/b"),
    ],
)
def test_env_vars(assignment, value):
    assert apply_env_vars({}, ["A=/a", assignment])[assignment.partition("=")[0]] == value


@given(st.lists(st.sampled_from(["$A", "${B}", ":", "/x", "=", "-", " ", "$."])))
def test_with_every_variable_set_expansion_is_pythons(parts):
    env, text = {"A": "1", "B": "2:3"}, "".join(parts)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "environ", env)
        assert apply_env_vars(env, [f"PATH={text}"])["PATH"] == posixpath.expandvars(text)


@pytest.mark.parametrize(
    ("command", "findings"),
    [
        (
            "pip3 install --no-cache-dir 'ray[default]==2.54.1'",
            ["ray[default]==2.54.1: met by ray 2.54.1"],
        ),
        ("pip install 'ray<2'", ["ray<2: NOT met, the lock has ray 2.54.1"]),
        (
            "python -m pip install -i http://i liger_kernel torch trl",
            [
                "liger_kernel: met by liger-kernel 0.8.7",
                "torch: met by torch 2.13.0",
                "trl: NOT met by any locked package",
            ],
        ),
        (
            "pip install git+https://h/NVIDIA/Megatron-LM.git@core_v0.15.0",
            ["Megatron-LM from git at core_v0.15.0: NOT met, the lock has megatron-core 0.18.0"],
        ),
        (
            "git clone -b v1 https://h/o/DeepEP.git && (cd DeepEP && python setup.py install)",
            ["DeepEP from git at v1: NOT met by any locked package"],
        ),
        ("apt-get update; apt-get install -y git", ["deb git: met by deb git 1:2.47"]),
        ("(cd lib && ln -s a b)", ["names no package, so none meets it"]),
    ],
)
def test_install_commands_are_matched_to_the_lock(command, findings):
    assert report_command(command, VERSIONS) == findings


@given(
    st.lists(
        st.sampled_from(["pip", "install", "git", "clone", "git+", "'", "&&", "-b", "@", "a", ""])
    )
)
def test_every_command_gets_an_answer(words):
    assert report_command(" ".join(words), VERSIONS)


def test_folded_commands_and_escaped_quotes_read_as_tensorrt_llm_reads_them(tmp_path):
    text = r"""
verl_config:
  install_commands:
    # A comment between items.
    - >-
      git clone -b v1 https://example.invalid/a.git &&
      (cd a && ARCHS="9.0 10.0" make)
    - "pip3 install 'b[c]==1'"

  env_vars:
    - "PATH=\"${TOP}/bin:$PATH\""
"""
    found = config(tmp_path, text)
    assert found.install_commands == [
        'git clone -b v1 https://example.invalid/a.git && (cd a && ARCHS="9.0 10.0" make)',
        "pip3 install 'b[c]==1'",
    ]
    assert apply_env_vars({"TOP": "/t", "PATH": "/p"}, found.env_vars)["PATH"] == "/t/bin:/p"
