"""What a push signs and attaches, as cosign itself verifies it."""

import base64
import json
import uuid

import pytest

from support.faulty_registry import Fault, FaultyProxy, real_registry
from support.server import FileServer
from support.small_image import SmallImage
from support.tools import Tool, machine_variables, only_loopback

PASSWORD = "correct horse"
NO_LOG = "--insecure-ignore-tlog"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    top = tmp_path_factory.mktemp("signing")
    with real_registry(top / "registry") as registry, FileServer() as outside:
        cosign = Tool("cosign", "cosign", top, outside, COSIGN_PASSWORD=PASSWORD)
        for name in ("ours", "theirs"):
            cosign("generate-key-pair", f"--output-key-prefix={name}")
        cosign.top, cosign.registry = top, registry
        cosign.env = machine_variables() | only_loopback(outside) | {"COSIGN_PASSWORD": PASSWORD}
        yield cosign


@pytest.fixture
def image(lab, tmp_path):
    image = SmallImage(tmp_path, {"a": b"text"})
    with FaultyProxy(lab.registry) as image.proxy:
        image.target = f"{image.proxy.host}/{uuid.uuid4().hex}:1"
        image.env = lab.env | {"BUILD_WORKING_DIRECTORY": str(lab.top)}
        yield image


def verified(lab, image, key="ours"):
    claims = json.loads(lab("verify", f"--key={key}.pub", NO_LOG, image.target))
    return [claim["critical"]["image"]["docker-manifest-digest"] for claim in claims]


def test_only_the_right_key_verifies_and_the_tag_moves_last(lab, image):
    image.push(image.target, "--sign", "ours.key", **image.env)
    assert image.proxy.seen[-1].line.endswith("/manifests/1")
    assert verified(lab, image) == [image.digest]
    assert "no matching" in lab("verify", "--key=theirs.pub", NO_LOG, image.target, succeeds=False)


def test_signing_again_replaces_our_signature_and_keeps_that_of_others(lab, image):
    image.push(image.target, "--sign", "ours.key", **image.env)
    offline = ["--use-signing-config=false", "--new-bundle-format=false", "--tlog-upload=false"]
    lab("sign", "--key=theirs.key", "--yes", *offline, image.target)
    image.push(image.target, "--sign", "ours.key", **image.env)
    assert verified(lab, image) == verified(lab, image, "theirs") == [image.digest]


@pytest.mark.parametrize(
    ("kind", "key"), [("slsaprovenance1", "buildDefinition"), ("cyclonedx", "components")]
)
def test_the_documents_are_attested(lab, image, kind, key):
    image.push(image.target, "--sign=ours.key", "--sbom", "--provenance", **image.env)
    check = ["verify-attestation", f"--type={kind}", NO_LOG, image.target]
    statement = json.loads(base64.b64decode(json.loads(lab(*check, "--key=ours.pub"))["payload"]))
    assert f"sha256:{statement['subject'][0]['digest']['sha256']}" == image.digest
    assert key in statement["predicate"] and verified(lab, image) == [image.digest]
    lab(*check, "--key=theirs.pub", succeeds=False)


def test_a_key_in_a_variable_works_and_no_secret_is_logged_or_stored(lab, image):
    key = (lab.top / "ours.key").read_text()
    result = image.push(image.target, "--sign=env://KEY", "-v", **image.env, AUTH_OF_KEY=key)
    texts = [result.stdout, result.stderr]
    texts += [file.read_text("latin-1") for file in image.folder.rglob("*") if file.is_file()]
    assert "sign-blob" in result.stderr and verified(lab, image) == [image.digest]
    assert not [text for text in texts if PASSWORD in text or key.split()[5] in text]


def test_a_key_that_windows_saved_works(lab, image):
    key = (lab.top / "ours.key").read_text()
    (file := image.folder / "saved.key").write_text(key, "utf-8-sig", newline="\r\n")
    image.push(image.target, "--sign", file, **image.env)
    assert verified(lab, image) == [image.digest]


@pytest.mark.parametrize(
    ("key", "password", "said"),
    [
        ("ours.key", "wrong", "set COSIGN_PASSWORD"),
        ("ours.pub", PASSWORD, "not a private key"),
        ("absent.key", PASSWORD, "No such file"),
        ("", PASSWORD, "name a private key's file"),
        ("env://ABSENT", PASSWORD, "ABSENT is not set"),
        ("-----BEGIN\nhidden", PASSWORD, "was given a key's text"),
    ],
)
def test_a_key_that_cannot_sign_stops_the_push_before_any_request(image, key, password, said):
    env = image.env | {"COSIGN_PASSWORD": password}
    stderr = image.push(image.target, f"--sign={key}", succeeds=False, **env).stderr
    assert said in stderr and "hidden" not in stderr and image.proxy.seen == []


def test_the_tag_stays_if_the_signature_is_refused(image):
    image.proxy.faults.append(Fault(r"^PUT .*\.sig$", 400))
    image.push(image.target, "--sign=ours.key", succeeds=False, **image.env)
    assert not image.proxy.matching("/manifests/1$")


def test_the_printed_reference_is_verified_and_pulled_by_digest(lab, image, tmp_path):
    options = ["--sign", "ours.key", "--sbom", "--provenance"]
    pushed, *_ = image.push(image.target, *options, **image.env).stdout.split()
    [claim] = json.loads(lab("verify", "--key=ours.pub", NO_LOG, pushed))
    assert claim["critical"]["image"]["docker-manifest-digest"] == image.digest
    lab("save", pushed, f"--dir={tmp_path}/pulled")
    assert image.digest in (tmp_path / "pulled/index.json").read_text()
