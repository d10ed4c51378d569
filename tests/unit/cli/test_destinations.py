"""What a push makes of the places that users type."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from verlforge.cli.destinations import Archive, Layout, parse_destination
from verlforge.cli.launcher.launch import signing_variables
from verlforge.core.errors import UserError
from verlforge.core.image_reference import ImageReference, is_local

DIGEST, HUB = f"sha256:{'a' * 64}", "index.docker.io"


def parse(text):
    return parse_destination(text, "Team", DIGEST)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("r.example/a/b:1.0-x", ImageReference("r.example", "a/b", "1.0-x")),
        ("docker://localhost/a", ImageReference("localhost", "a", "latest")),
        ("oci:5000/a", ImageReference("oci:5000", "a", "latest")),
        ("[::1]:5000/a__b", ImageReference("[::1]:5000", "a__b", "latest")),
        ("team/verl", ImageReference(HUB, "team/verl", "latest")),
        ("docker.io/verl:1", ImageReference(HUB, "library/verl", "1")),
        (f"r.example/a@{DIGEST}", ImageReference("r.example", "a", "", DIGEST)),
        (f"r.example/a:1@{DIGEST}", ImageReference("r.example", "a", "1", DIGEST)),
        ("oci:out/image", Layout(Path("/work dir/out/image"), "latest")),
        ("oci:/out:v1", Layout(Path("/out"), "v1")),
        ("oci:~/out", Layout(Path("/home/me/out"), "latest")),
        ("docker-archive:a.tar", Archive(Path("/work dir/a.tar"), "verlforge/team:latest")),
        ("docker-archive:a.tar:r:5000/b:1", Archive(Path("/work dir/a.tar"), "r:5000/b:1")),
    ],
)
def test_each_form_is_read(text, expected, monkeypatch):
    monkeypatch.setenv("BUILD_WORKING_DIRECTORY", "/work dir")
    monkeypatch.setenv("HOME", "/home/me")
    assert parse(text) == expected


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "a repository's name"),
        ("r.example/Verl", "lower-case"),
        ("r.example//a", "a repository's name"),
        ("r.example/a:", "a tag has"),
        ("r.example/a:feature/x", "a tag has"),
        ("r.example/a:1\n", "a tag has"),
        ("r.example:99999/a", "HOST:PORT"),
        ("ocii:out/image", "oci:FOLDER"),
        ("localhost:5000", "Docker Hub"),
        ("image.tar", "docker-archive:"),
        ("./out", "oci:./out"),
        ("oci:", "names no path"),
        ("oci:out:a b", "cannot name an image"),
        ("docker-archive:out/", "must name a file"),
        ("docker-daemon:a:1", "//images:Team.load"),
        ("oci-archive:a.tar", "cannot write to `oci-archive:`"),
        ("http://r.example/a", "--insecure"),
        (f"r.example/a@sha256:{'b' * 64}", DIGEST),
        ("me:hunter2@r.example/a", "docker login"),
        ("https://me:hunter2@r.example/a", "leave out https://"),
    ],
)
def test_a_wrong_form_is_explained_without_its_password(text, said):
    with pytest.raises(UserError) as raised:
        parse(text)
    assert said in str(raised.value) and "hunter2" not in str(raised.value)


PIECES = ["a", "B", "5000", "r.example", "oci", "docker", DIGEST, *":/@._- \n?#%\u0661"]


@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_any_text_is_refused_or_gives_a_reference_that_reads_back(text):
    try:
        found = parse(text)
    except UserError:
        return
    if isinstance(found, ImageReference):
        spelled = found.name + f":{found.tag}" * bool(found.tag)
        assert parse(spelled + f"@{found.digest}" * bool(found.digest)) == found
        assert spelled.isascii() and not set(spelled) & set(" \n?#%@")


def test_only_private_registries_may_lack_tls():
    private = ["localhost:5000", "127.0.0.1", "[::1]:5000", "10.1.2.3:80", "a.local", "a.localhost"]
    assert all(map(is_local, private))
    assert not any(map(is_local, ["r.example", "172.32.0.1", "localhost.example", "10.example"]))


def test_signing_keys_are_hidden_from_bazels_log():
    environ = {"A": "-----BEGIN ENCRYPTED SIGSTORE PRIVATE KEY-----", "B": "x", "C": "y"}
    assert signing_variables(["run", "--", "--sign", "env://B"], environ) == {"A", "B"}
