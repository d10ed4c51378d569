"""The audit and the bill of materials of a healthy image, as users get them."""

import hashlib
import json
import os
import subprocess

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from packageurl import PackageURL

from support.services import registry
from support.workspace import Workspace
from verlforge.core.lockfile import read_lock

BILL = "images/healthy.sbom.json"


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    space = Workspace(tmp_path_factory.mktemp("audit"))
    space.declare(["healthy"], ["tiny"])
    try:
        space.bazel(
            "build", "//images:healthy", "//images:healthy.sbom", "//third_party/tiny:healthy"
        )
        space.bill = built(space, BILL)
        space.wheel = built(space, "third_party/tiny/healthy/six-1.17.0-py2.py3-none-any.whl")
        yield space
    finally:
        space.remove()


@pytest.fixture(autouse=True)
def undo_edits(workspace):
    with workspace.restored():
        yield


def built(workspace, name):
    return (workspace.folder / "bazel-bin" / name).read_bytes()


def test_popular_wheels_on_debian_give_no_finding(workspace):
    workspace.bazel("test", "//images:healthy.audit")
    output = workspace.bazel(
        "run", "//tools:audit", "--", "bazel-bin/images/healthy", "--package=pandas"
    )
    assert output.endswith("Findings: 0. Waived: 0.\n")


def test_the_bill_is_valid_and_lists_every_package_with_its_hash(workspace):
    text = workspace.bill.decode()
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(text) is None
    components = json.loads(text)["components"]
    locked = read_lock(workspace.folder / "images/healthy/lock.json").files("image")
    [six] = [each for each in components if each["name"] == "six"]
    # Only what the lock lists has a hash. The rest was found inside those packages.
    published = [each for each in components if each is not six and "hashes" in each]
    published += six["pedigree"]["ancestors"]
    found = {
        (PackageURL.from_string(c["purl"]).version, c["hashes"][0]["content"]) for c in published
    }
    assert found == {(file.version, file.sha256) for file in locked}
    assert six["hashes"][0]["content"] == hashlib.sha256(workspace.wheel).hexdigest()
    assert [p["diff"]["url"] for p in six["pedigree"]["patches"]] == ["third_party/tiny/name.patch"]


def test_the_bill_comes_out_the_same_again(workspace):
    code = workspace.folder / "tools/verlforge/oci/supply/sbom.py"
    workspace.write(code, f"{code.read_text()}UNUSED = {workspace.nonce!r}\n")
    workspace.bazel("build", "//images:healthy.sbom")
    assert workspace.executed("ImageSbom") and built(workspace, BILL) == workspace.bill


def test_a_push_attaches_the_bill_to_the_image(workspace):
    def crane(*arguments):
        return subprocess.check_output([os.environ["CRANE"], *arguments])

    with registry() as host:
        workspace.bazel("run", "//images:healthy.push", "--", f"{host}/healthy:1", "--sbom")
        digest = crane("digest", f"{host}/healthy:1").decode().strip()
        # Where a registry has no referrers API, the specification lists them under this tag.
        [referrer] = json.loads(crane("manifest", f"{host}/healthy:{digest.replace(':', '-')}"))[
            "manifests"
        ]
        artifact = json.loads(crane("manifest", f"{host}/healthy@{referrer['digest']}"))
        document = crane("blob", f"{host}/healthy@{artifact['layers'][0]['digest']}")
    assert referrer["artifactType"] == "application/vnd.cyclonedx+json"
    assert document == workspace.bill
    assert json.loads(document)["metadata"]["component"]["version"] == digest


def test_a_finding_fails_the_test_and_rebuilds_no_layer(workspace):
    workspace.edit("images/healthy/stack.yaml", "max_size_gb: 1", "max_size_gb: 0.01")
    output = workspace.bazel("test", "//images:healthy.audit", succeeds=False)
    assert "[budget] (the image): size" in output
    assert workspace.executed("PackLayer", "TopLayer") == []
