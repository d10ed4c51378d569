"""What the audit takes a user's IMAGE to mean."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from verlforge.cli.image_source import File, Reference, parse_source
from verlforge.core.errors import UserError

DIGEST = "@sha256:" + "a" * 64


@pytest.fixture(scope="module", autouse=True)
def folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("sources"))
        for name in ("layout", "verl"):
            Path(name).mkdir()
        for name in ("layout/index.json", "saved.tar", "odd:1"):
            Path(name).touch()
        yield


@pytest.mark.parametrize(
    ("text", "source"),
    [
        ("layout", File(Path("layout"))),
        ("odd:1", File(Path("odd:1"))),
        ("oci:layout", File(Path("layout"))),
        ("oci:layout:v1", File(Path("layout"), "v1")),
        ("oci-archive:odd:1", File(Path("odd:1"))),
        ("docker-archive:saved.tar:team/a:1", File(Path("saved.tar"), "team/a:1")),
        ("verl:latest", Reference("verl:latest")),
        ("docker:27", Reference("docker:27")),
        ("registry.example/team/a:V1.2_b", Reference("registry.example/team/a:V1.2_b")),
        ("localhost:5000/a", Reference("localhost:5000/a")),
        (f"team/a{DIGEST}", Reference(f"team/a{DIGEST}")),
        ("docker://odd:1", Reference("odd:1", daemon=False)),
        ("docker://ubuntu", Reference("ubuntu", daemon=False)),
        ("docker-daemon:layout", Reference("layout", registry=False)),
        ("docker-daemon:sha256:0a1b", Reference("sha256:0a1b", registry=False)),
    ],
)
def test_each_form_has_one_meaning(text, source):
    assert parse_source(text) == source


@pytest.mark.parametrize(
    "text",
    [
        *("", "layuot", "svaed.tar", "bazel-bin/images/cpu", "my.images/cpu", "out/12:30.tar.gz"),
        *("./a:1", "/tmp/none/a:1", "~/a:1", "saved.tar:one", "layout:v1", "oci:none:1", "oci:"),
        "docker-archive:team/a:1",
    ],
)
def test_a_mistyped_path_is_not_a_reference(text):
    with pytest.raises(UserError, match="No such file"):
        parse_source(text)


@pytest.mark.parametrize(
    ("text", "name", "cause"),
    [
        ("docker://", "", "does not name an image"),
        ("docker-daemon:--help", "", "does not name an image"),
        ("docker://team/Upper:1", "", "does not name an image"),
        ("docker://me:hunter22@registry.example/a:1", "", "docker login"),
        ("team/a:1", "one", "leave out --name"),
        ("oci:layout:one", "two", "another image than --name"),
    ],
)
def test_a_wrong_reference_is_explained(text, name, cause):
    with pytest.raises(UserError, match=cause) as raised:
        parse_source(text, name)
    assert "hunter22" not in str(raised.value)


@given(st.lists(st.sampled_from([*"a1:/.@- \n", "docker://", "oci:", ".tar"])).map("".join))
def test_only_a_colon_makes_a_reference(text):
    try:
        source = parse_source(text)
    except UserError as error:
        assert error.fix
    else:
        assert source.path.exists() if isinstance(source, File) else ":" in text
