"""Pushes to a real registry through a proxy that misbehaves. crane checks what has arrived."""

import base64
import json
import os
import random
import subprocess
import tarfile
import uuid

import pytest

from support.faulty_registry import Fault, FaultyProxy, real_registry
from support.server import FileServer, self_signed
from support.small_image import SmallImage, digest_of
from verlforge.download.upload.blobs import PART_BYTES

LARGE = 3 * PART_BYTES + 1000


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with real_registry(tmp_path_factory.mktemp("push") / "registry") as host:
        yield host


@pytest.fixture
def proxy(registry):
    with FaultyProxy(registry) as running:
        running.name = uuid.uuid4().hex
        running.target = f"{running.host}/{running.name}"
        yield running


@pytest.fixture
def image(tmp_path):
    return SmallImage(tmp_path / "image", {"a": b"first"}, {"b": b"second"})


@pytest.fixture
def large(tmp_path):
    return SmallImage(tmp_path / "large", {"data": random.Random(0).randbytes(LARGE)})


def crane(*arguments):
    return subprocess.run([os.environ["CRANE"], *arguments], capture_output=True, text=True)


def whole_digest(proxy, tag="latest", suffix=""):
    """Returns nothing unless the tag exists and every blob has its hash."""
    reference = f"{proxy.registry}/{proxy.name}{suffix}:{tag}"
    is_whole = crane("validate", "--remote", reference).returncode == 0
    return crane("digest", reference).stdout.strip() if is_whole else None


def log_in(image, proxy, **entry):
    proxy.login = "me:secret"
    entry = entry or {"auth": base64.b64encode(b"me:secret").decode()}
    (image.folder / "config.json").write_text(json.dumps({"auths": {proxy.host: entry}}))


def test_each_blob_is_sent_once_and_each_reference_is_printed(image, proxy):
    tags = [proxy.target, f"docker://{proxy.target}:two", f"{proxy.target}@{image.digest}"]
    assert image.push(*tags).stdout == f"{proxy.target}@{image.digest}\n" * 3
    assert image.push(f"{proxy.target}:three").stderr.count("existing blob") == 3
    assert len(proxy.matching("^PATCH")) == 3
    assert {whole_digest(proxy, tag) for tag in ("latest", "two", "three")} == {image.digest}


@pytest.mark.parametrize(
    "wrong", ["HOST/Upper", "HOST/a:-b", "dir:out", f"HOST/a@sha256:{'0' * 64}"]
)
def test_one_wrong_reference_stops_all_before_any_request_or_file(image, proxy, wrong):
    image.push(proxy.target, "oci:out", wrong.replace("HOST", proxy.host), succeeds=False)
    assert proxy.seen == [] and not (image.folder / "out").exists()


def test_an_upload_goes_on_from_its_last_part(large, proxy):
    parts = {"pattern": "^PATCH", "kind": "drop", "min_bytes": PART_BYTES}
    proxy.faults += [Fault(**parts), Fault(**parts, skip=2)]
    assert f"at byte {2 * PART_BYTES}\n" in large.push(proxy.target).stderr
    assert [seen.size for seen in proxy.matching("^PATCH")].count(PART_BYTES) == 4
    assert whole_digest(proxy) == large.digest


@pytest.mark.parametrize(
    "fault",
    [
        Fault("^PATCH", "cut", min_bytes=LARGE),
        Fault("^PATCH", "mute", min_bytes=LARGE),
        Fault("^PATCH", "corrupt", min_bytes=LARGE),
        Fault("^PATCH", 503, min_bytes=LARGE),
        Fault("^PATCH", 413, times=99, min_bytes=PART_BYTES + 1),
        Fault("^PATCH", "drop", times=99, min_bytes=PART_BYTES + 1),
        Fault("^POST", "drop"),
        Fault("^HEAD", 502),
        Fault("^PUT .*digest=", "mute", times=2),
        Fault("^PUT .*manifests", "mute"),
    ],
    ids=lambda fault: f"{fault.pattern}-{fault.kind}-{fault.times}",
)
def test_a_push_gets_past_a_fault(large, proxy, fault):
    proxy.faults.append(own := Fault(**vars(fault)))
    large.push(proxy.target)
    assert own.times < fault.times and whole_digest(proxy) == large.digest


def test_a_registry_that_takes_no_parts_gets_the_whole_blob_again(large, proxy):
    proxy.faults += [Fault("^PATCH", kind, min_bytes=PART_BYTES) for kind in ("drop", 405)]
    large.push(proxy.target)
    sizes = [seen.size > LARGE for seen in proxy.matching("^PATCH") if seen.size >= PART_BYTES]
    assert sizes == [True, False, True] and whole_digest(proxy) == large.digest


@pytest.mark.parametrize("request_line", ["^PATCH", "^PUT .*manifests"])
def test_it_waits_as_long_as_a_429_asks(large, proxy, request_line):
    least = LARGE if request_line == "^PATCH" else 0
    proxy.faults.append(Fault(request_line, (429, {"Retry-After": 2}), min_bytes=least))
    large.push(proxy.target)
    refused, accepted = (seen for seen in proxy.matching(request_line) if seen.size >= least)
    assert accepted.time - refused.time >= 2 and whole_digest(proxy) == large.digest


@pytest.mark.parametrize("entry", [{}, {"identitytoken": "secret"}], ids=["password", "refresh"])
def test_an_expired_token_is_renewed_and_never_logged(large, proxy, entry):
    log_in(large, proxy, **entry)
    proxy.token_uses = 2
    result = large.push(proxy.target, "--verbose")
    assert len(proxy.tokens) >= 4 and whole_digest(proxy) == large.digest
    assert "Requesting PATCH" in result.stderr
    assert "secret" not in result.stderr and "token-" not in result.stderr


def test_a_token_in_dockers_file_is_used_as_it_is(image, proxy):
    log_in(image, proxy, registrytoken=proxy.new_token([f"repository:{proxy.name}:push"]))
    image.push(proxy.target)
    assert not proxy.matching("/token") and whole_digest(proxy) == image.digest


@pytest.mark.parametrize("refused", ["login", "repository"])
def test_a_refusal_says_to_log_in(image, proxy, refused):
    log_in(image, proxy)
    proxy.login, proxy.forbidden = "me:other" if refused == "login" else proxy.login, [proxy.name]
    assert f"docker login {proxy.host}" in image.push(proxy.target, succeeds=False).stderr


@pytest.mark.parametrize("hint", ["same command", "earlier push", "option"])
def test_blobs_are_mounted_from_a_sibling(image, proxy, hint):
    log_in(image, proxy)
    first = [proxy.target]
    if hint != "same command":
        image.push(*first, VERLFORGE_CACHE=str(image.folder / ("cache" if "push" in hint else "x")))
        first = ["--mount-from", proxy.target] * (hint == "option")
    assert image.push(*first, f"{proxy.target}-b").stderr.count("mounted blob") == 3
    assert not proxy.matching("^PATCH .*-b/") and whole_digest(proxy, suffix="-b") == image.digest


@pytest.mark.parametrize("forbidden", [(), ("other",)])
def test_a_sibling_that_cannot_help_is_no_obstacle(image, proxy, forbidden):
    log_in(image, proxy)
    proxy.forbidden = forbidden
    (image.folder / "cache/pushed").mkdir(parents=True)
    (image.folder / f"cache/pushed/{proxy.host.replace(':', '%3A')}.json").write_text("{damaged")
    image.push("--mount-from", f"{proxy.host}/other", proxy.target)
    assert whole_digest(proxy) == image.digest


def test_no_tag_moves_until_every_repository_has_every_blob(image, large, proxy):
    image.push(proxy.target)
    proxy.faults.append(Fault("^(POST|PATCH) .*-b/", 400, times=99))
    assert "HTTP 400" in large.push(proxy.target, f"{proxy.target}-b", succeeds=False).stderr
    assert whole_digest(proxy) == image.digest and len(proxy.matching("^PUT .*manifests")) == 1


def test_a_damaged_layer_is_blamed_and_reaches_no_destination(image, proxy):
    layer = image.built.layers[0].blob
    layer.write_bytes(layer.read_bytes()[::-1])
    for destination in (proxy.target, "oci:out", "docker-archive:out.tar"):
        assert f"{layer} no longer has the hash" in image.push(destination, succeeds=False).stderr
    assert not proxy.matching("manifests") and not list(image.folder.glob("*out.tar*"))
    assert not (image.folder / "out/index.json").exists()


def test_an_untrusted_certificate_is_refused_and_not_taken_for_plain_http(image, tmp_path):
    with FileServer(self_signed(tmp_path / "own.pem")) as server:
        reference = f"{server.url.removeprefix('https://')}/team"
        assert "SSL_CERT_FILE" in image.push(reference, succeeds=False).stderr
        assert server.requests == []


def test_a_layout_keeps_its_other_images(image, large, tmp_path):
    for each, tag in ((large, ":one"), (large, ":two"), (image, ":one"), (image, "")):
        each.push(f"oci:a b/out{tag}", BUILD_WORKING_DIRECTORY=str(tmp_path))
    listed = json.loads((tmp_path / "a b/out/index.json").read_text())["manifests"]
    tags = {e["annotations"]["org.opencontainers.image.ref.name"]: e["digest"] for e in listed}
    assert tags == {"one": image.digest, "two": large.digest, "latest": image.digest}
    blobs = list((tmp_path / "a b/out/blobs/sha256").iterdir())
    assert len(blobs) == 7 and all(digest_of(b.read_bytes()) == f"sha256:{b.name}" for b in blobs)


def test_crane_reads_the_layout_and_the_archive(image, proxy):
    image.push("oci:out", "docker-archive:out.tar:team/verl")
    crane("push", image.folder / "out", f"{proxy.registry}/{proxy.name}")
    assert whole_digest(proxy) == image.digest
    assert crane("validate", "--tarball", image.folder / "out.tar").stdout.startswith("PASS")
    with tarfile.open(image.folder / "out.tar") as archive:
        assert json.load(archive.extractfile("manifest.json"))[0]["RepoTags"] == [
            "team/verl:latest"
        ]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["oci:."], "it has other files"),
        (["oci:digest"], "Not a directory"),
        (["docker-archive:digest/a.tar"], "cannot write into"),
        (["oci:out", "--sbom"], "need a registry"),
        (["oci:out", "--mount-from", "r.example/a"], "nothing is pushed to r.example"),
    ],
)
def test_a_file_that_cannot_be_written_is_explained(image, arguments, cause):
    before = sorted(image.folder.iterdir())
    assert cause in image.push(*arguments, succeeds=False).stderr
    assert sorted(image.folder.iterdir()) == before
