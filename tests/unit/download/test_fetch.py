import json
import random
from urllib.parse import quote

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from support.packages import locked
from verlforge.core.errors import UserError
from verlforge.core.host.settings import HostSettings
from verlforge.download.http_files import download_file
from verlforge.download.simple_index import project_files
from verlforge.download.transfer import Client, TransferError

CONTENT = random.Random(0).randbytes(3 << 20)
CONDA = locked("a", "conda", content=CONTENT, path="noarch/a.conda")


def get(file, tmp_path, **registries):
    download_file(
        file, tmp_path / "out", HostSettings("", **registries), Client(retries=3, backoff_s=0)
    )
    return (tmp_path / "out").read_bytes()


def test_retries_and_resumes(server, tmp_path):
    server.files["/noarch/a.conda"] = CONTENT
    server.faults = [503, "cut", 429]
    assert get(CONDA, tmp_path, conda_channel=server.url) == CONTENT
    assert server.requests[-1][1]["Range"] == f"bytes={1 << 20}-"


@pytest.mark.parametrize(
    ("fault", "cause"), [(429, "HTTP 429"), (502, "HTTP 502"), ("cut", "the connection failed")]
)
def test_a_lasting_fault_is_named_and_nothing_is_left(server, tmp_path, fault, cause):
    server.files["/noarch/a.conda"], server.faults = CONTENT, [fault] * 4
    with pytest.raises(UserError, match=f"(?s)cannot download a.conda.*{cause}"):
        get(CONDA, tmp_path, conda_channel=server.url)
    assert list(tmp_path.iterdir()) == []
    assert get(CONDA, tmp_path, conda_channel=server.url) == CONTENT


@pytest.mark.parametrize(
    ("status", "asked", "waited"), [(429, 7, 7), (503, 42, 42), (429, 9999, 300)]
)
def test_it_waits_as_long_as_the_server_asks(server, tmp_path, monkeypatch, status, asked, waited):
    pauses = []
    monkeypatch.setattr("urllib3.util.retry.time.sleep", pauses.append)
    server.files["/noarch/a.conda"], server.faults = CONTENT, [(status, {"Retry-After": asked})]
    assert get(CONDA, tmp_path, conda_channel=server.url) == CONTENT
    assert pauses == [waited]


@pytest.mark.parametrize("fault", ["damaged", "short"])
def test_a_wrong_body_is_downloaded_again_past_any_proxy(server, tmp_path, fault):
    server.files["/noarch/a.conda"], server.faults = CONTENT, [fault]
    assert get(CONDA, tmp_path, conda_channel=server.url) == CONTENT
    assert [headers.get("Cache-Control") for _, headers in server.requests] == [None, "no-cache"]


def test_a_file_that_really_differs_is_downloaded_only_twice(server, tmp_path):
    server.files["/noarch/a.conda"] = CONTENT[::-1]
    with pytest.raises(UserError, match=f"the lock has {CONDA.sha256}"):
        get(CONDA, tmp_path, conda_channel=server.url)
    assert len(server.requests) == 2


def test_a_stalled_server_is_given_up(server, tmp_path):
    server.files["/noarch/a.conda"], server.stalls = CONTENT, {"/noarch/a.conda"}
    settings = HostSettings("", conda_channel=server.url)
    with pytest.raises(UserError, match="the server stopped answering"):
        download_file(
            CONDA, tmp_path / "out", settings, Client(retries=1, backoff_s=0, patience_s=0.3)
        )
    assert list(tmp_path.iterdir()) == []


def test_a_download_stops_soon_after_its_locked_size(server, tmp_path):
    server.files["/noarch/a.conda"] = CONTENT * 4
    with pytest.raises(UserError, match=f"more than the expected {CONDA.size} bytes"):
        get(CONDA, tmp_path, conda_channel=server.url)


PAGE_PIECES = ['{"files": [', '{"url": ', '"a"', "1", "}", "]}", "<a href=", "//[", ">", "<![", " "]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(PAGE_PIECES)).map("".join))
def test_no_index_page_gives_a_traceback(server, page):
    server.files["/simple/p/"] = page.encode()
    try:
        files = project_files(Client(), f"{server.url}/simple", "p")
    except TransferError as error:
        assert "not a package index's page" in str(error)
    else:
        assert all(isinstance(address, str) for address in files.values())


def test_a_changed_file_is_refused_and_nothing_is_left(server, tmp_path):
    server.files["/noarch/a.conda"] = b"other"
    with pytest.raises(UserError, match=rf"SHA-256 is \w+, the lock has {CONDA.sha256}"):
        get(CONDA, tmp_path, conda_channel=server.url)
    assert list(tmp_path.iterdir()) == []


def test_a_missing_file_is_not_retried_and_the_password_is_sent_but_not_shown(server, tmp_path):
    with pytest.raises(UserError, match=r"(?s)HTTP 404.*--upgrade a") as raised:
        get(CONDA, tmp_path, conda_channel=server.url.replace("//", "//me:hunter2@"))
    [(_, headers)] = server.requests
    assert headers["Authorization"] == "Basic bWU6aHVudGVyMg=="
    assert "hunter2" not in str(raised.value)


def test_a_deb_that_left_the_mirror_comes_from_the_snapshot(server, tmp_path):
    details = {"seen": "20261030T080801Z"}
    deb = locked("a", "deb", content=b"deb", path="pool/a_1+b1.deb", details=details)
    server.files["/snapshot/20261030T140801Z/pool/a_1+b1.deb"] = b"deb"
    registries = {"debian_mirrors": [server.url], "debian_snapshot": f"{server.url}/snapshot"}
    assert get(deb, tmp_path, **registries) == b"deb"
    assert server.requests[0][0] == "/pool/a_1+b1.deb"


def test_a_wheel_is_found_on_a_later_index(server, tmp_path):
    server.publish("a-1.0.whl", b"wheel")
    indexes = [f"{server.url}/empty", (tmp_path / "absent").as_uri(), f"{server.url}/simple"]
    assert get(locked("a", content=b"wheel"), tmp_path, pypi_indexes=indexes) == b"wheel"


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=25)
@given(st.sets(st.from_regex(r"\A[a-z0-9+!_ &-]{1,12}\.whl\Z")), st.booleans())
def test_both_forms_of_index_page_give_the_same_files(server, names, as_json):
    links = [f"../../f/{quote(name)}#sha256=00" for name in names]
    html = "".join(f"<A data-requires-python='&gt;3' HREF='{link}'>x</a>" for link in links)
    page = json.dumps({"files": [{"url": link} for link in links]}) if as_json else html
    server.files["/simple/p/"] = page.encode()
    expected = {name: f"{server.url}/f/{quote(name)}" for name in names}
    assert project_files(Client(), f"{server.url}/simple", "p") == expected
