"""The file of headers for remote caches."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from verlforge.core.errors import UserError
from verlforge.core.host.credentials import VARIABLE, headers_for

TEXT = """\
# The team's cache.
cache.example Authorization: Bearer a:b\t
Cache.Example:8443	x-key : 2
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("address", "expected"),
    [
        ("https://cache.example/build.bazel/Get", {"Authorization": ["Bearer a:b"]}),
        ("https://cache.example:8443/", {"Authorization": ["Bearer a:b"], "x-key": ["2"]}),
        ("https://cache.example.other/", {}),
        ("https://other/cache.example", {}),
    ],
)
def test_a_host_gets_only_its_own(tmp_path, encoding, newline, address, expected):
    file = tmp_path / ".config/verlforge/remote-headers"
    file.parent.mkdir(parents=True)
    file.write_text(TEXT, encoding=encoding, newline=newline)
    assert headers_for(address, {"HOME": str(tmp_path)}) == expected


def test_no_error_shows_the_secret(tmp_path):
    (tmp_path / "headers").write_text("\nhunter2\n")
    for value, cause in ((tmp_path / "headers", "headers:2: "), ("hunter2", "names no file")):
        with pytest.raises(UserError, match=cause) as raised:
            headers_for("https://cache.example", {VARIABLE: str(value)})
        assert "hunter2" not in str(raised.value)


@given(st.binary() | st.text("h: \t\n#1\u00e9").map(str.encode))
def test_any_file_gives_headers_of_one_line_or_an_error(tmp_path_factory, content):
    (file := tmp_path_factory.getbasetemp() / "headers").write_bytes(content)
    try:
        headers = headers_for("https://h", {VARIABLE: str(file)})
    except UserError as error:
        assert str(file) in str(error)
    else:
        assert all(value.isprintable() for values in headers.values() for value in values)


@pytest.mark.parametrize("scheme", ["https", "grpcs"])
@pytest.mark.parametrize("listed", ["", ":443"])
@pytest.mark.parametrize("asked", ["", ":443"])
def test_the_default_port_may_be_left_out_on_either_side(tmp_path, scheme, listed, asked):
    (file := tmp_path / "headers").write_text(f"cache.example{listed} x-key: 1\n")
    assert headers_for(f"{scheme}://cache.example{asked}/Get", {VARIABLE: str(file)}) == {
        "x-key": ["1"]
    }


def test_a_line_for_port_443_is_not_sent_without_tls(tmp_path):
    (file := tmp_path / "headers").write_text("cache.example:443 x-key: 1\n")
    assert headers_for("http://cache.example/", {VARIABLE: str(file)}) == {}
