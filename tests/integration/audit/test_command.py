"""//tools:audit on images in each form, made here with the standard library."""

import json
import os
import re
import subprocess
import tarfile
from xml.etree import ElementTree

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from support import packages
from support.archives import layout, saved, write
from support.services import registry
from verlforge.audit.reader import open_image
from verlforge.core.errors import UserError
from verlforge.core.host.settings import HostSettings
from verlforge.sandbox.store import Store

STATUS = "Package: tool\nStatus: install ok installed\nVersion: {}\n"
CLEAN = [
    {
        "var/lib/dpkg/status": STATUS.format(1).encode(),
        "var/lib/dpkg/info/tool.list": b"/tool\n",
        "tool": b"1" * 10**6,
    }
]
LEAKY = [*CLEAN, {"root/.netrc": b"machine m password hunter22"}, {"root/.wh..netrc": b""}]


@pytest.fixture
def command(tmp_path, server):
    def command(status, *arguments):
        env = os.environ | {
            "BUILD_WORKING_DIRECTORY": str(tmp_path),
            "VERLFORGE_CACHE": str(tmp_path / "cache"),
            # No test may reach this machine's Docker, or a registry.
            "DOCKER_HOST": f"unix://{tmp_path}/no-docker",
            "DOCKER_CONFIG": str(tmp_path),
            **dict.fromkeys(["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"], server.url),
        }
        program = os.environ["AUDIT"]
        done = subprocess.run([program, *arguments], env=env, capture_output=True, text=True)
        assert done.returncode == status and "Traceback" not in done.stderr, (
            done.stdout + done.stderr
        )
        command.progress = done.stderr
        return done.stdout if status < 2 else done.stderr

    return command


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("layout", layout(LEAKY)),
        ("layout.tar", layout(LEAKY, zstandard.compress)),
        ("saved.tar", saved(one=LEAKY)),
        ("saved.tgz", saved(one=LEAKY)),
    ],
)
def test_a_credential_under_a_whiteout_is_found_in_every_form(command, tmp_path, name, files):
    [finding] = json.loads(command(1, write(tmp_path / name, files), "--json"))["findings"]
    assert (finding["check"], finding["file"]) == ("leaks", "/root/.netrc")
    assert "in a layer under the one that removed it" in finding["cause"]


def test_a_clean_image_passes_and_says_what_was_not_checked(command, tmp_path):
    output = command(0, write(tmp_path / "image", layout(CLEAN)), "--architectures=9.0 10.0")
    assert "there is none on PATH" in output and "which takes a GPU" in output


def test_a_waiver_comes_from_a_file_and_needs_a_reason(command, tmp_path):
    name, waiver = (
        write(tmp_path / "image", layout(LEAKY)),
        "check: leaks, package: '*', match: .netrc",
    )
    (tmp_path / "s.yaml").write_text(f"format: 1\naudit:\n  waivers: [{{{waiver}}}]")
    assert "s.yaml:3: audit.waivers.reason: this key is required" in command(
        2, name, "--settings=s.yaml"
    )
    (tmp_path / "s.yaml").write_text(
        f"format: 1\naudit:\n  waivers: [{{{waiver}, reason: Revoked.}}]"
    )
    assert "Waived: Revoked." in command(0, name, "--settings=s.yaml")


def test_one_of_several_images_must_be_chosen(command, tmp_path):
    name = write(tmp_path / "two.tar", saved(good=CLEAN, bad=LEAKY))
    assert "choose one with --name. It has: bad, good." in command(2, name)
    command(0, name, "--name=good")
    command(1, name, "--name=bad")


def test_unusable_input_gives_status_2_and_the_cause(command, tmp_path):
    (tmp_path / "notes.txt").write_text("hello")
    (tmp_path / "empty").mkdir()
    write(tmp_path / "arm", layout(CLEAN, architecture="arm64"))
    write(
        tmp_path / "cut.tar", saved(one=CLEAN) | {"one0/layer.tar": packages.tar(CLEAN[0])[:2048]}
    )
    causes = {
        "nothing": "No such file",
        "notes.txt": "not a usable image",
        "empty": "lacks 'index.json'",
    }
    for name, cause in (causes | {"arm": "linux/arm64", "cut.tar": "damaged or cut short"}).items():
        assert cause in command(2, name)
    assert "no GPU of the vendor cuda" in command(
        2, "arm", "--vendor=cuda", "--architectures=gfx942"
    )


def test_space_and_differences_are_told_by_package(command, tmp_path):
    newer = [*CLEAN, {"var/lib/dpkg/status": STATUS.format(2).encode(), "tool": b"2" * 10**6}]
    old = write(tmp_path / "old", layout(CLEAN))
    new = write(tmp_path / "new", layout(newer, config={"Env": ["HF_TOKEN=hunter22"]}))
    assert "1.0  tool\n" in command(0, new, "--space")
    found = json.loads(command(0, new, f"--diff={old}", "--json"))
    assert found["packages"] == {"deb tool": ["1", "2"]} and found["files"]["tool"] == ["/tool"]
    assert len(found["new_layers"]) == 1 and found["settings"] == {"Env HF_TOKEN": [None, "***"]}


def test_a_prefix_may_name_the_form_and_the_image(command, tmp_path):
    two = write(tmp_path / "two.tar", saved(good=CLEAN, bad=LEAKY))
    command(1, f"docker-archive:{two}:bad")
    assert "Changed files: 0" in command(
        0, f"oci:{write(tmp_path / 'one', layout(CLEAN))}", f"--diff=docker-archive:{two}:good"
    )


def test_progress_goes_to_stderr_and_the_files_hold_the_finding(command, tmp_path):
    name = write(tmp_path / "image", layout(LEAKY))
    assert json.loads(command(1, name, "--json", "--junit=j.xml", "--sarif=s.json"))["findings"]
    assert "Unpacking" in command.progress and "] leaks: " in command.progress
    [failure] = ElementTree.parse(tmp_path / "j.xml").iter("failure")
    [result] = json.loads((tmp_path / "s.json").read_text())["runs"][0]["results"]
    assert "/root/.netrc" in failure.text and result["message"]["text"] == failure.text


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--junit=no/j.xml", "there is no folder no"),
        ("--sarif=.", ". is a folder"),
        ("--sarif=a --junit=./a", "different files"),
        ("--sarif=a --space", "run no checks"),
        ("--diff=old.tar", "old.tar: No such file"),
    ],
)
def test_a_wrong_option_is_refused_before_any_work(command, tmp_path, options, cause):
    error = command(2, write(tmp_path / "image", layout(CLEAN)), *options.split())
    assert cause in error and "Unpacking" not in error


def test_a_registrys_layers_are_downloaded_once(command, tmp_path):
    def downloads():
        return re.findall(r"Downloading \w+\.tar", command.progress)

    with registry() as host:
        for tag, layers in {"old": CLEAN, "new": LEAKY}.items():
            write(tmp_path / "image.tar", saved(one=layers))
            push = [os.environ["CRANE"], "push", tmp_path / "image.tar", f"{host}/team/a:{tag}"]
            subprocess.run(push, check=True, capture_output=True)
        command(0, f"{host}/team/a:old")
        assert len(downloads()) == 1
        assert "/root/.netrc" in command(1, f"docker://{host}/team/a:new")
        assert len(downloads()) == 2
        assert "New layers: 2" in command(0, f"{host}/team/a:new", f"--diff={host}/team/a:old")
        assert downloads() == [] and "Unpacking" not in command.progress
        error = command(2, f"{host}/team/a:absent")
        assert f"cannot read {host}/team/a:absent" in error and "not a file either" in error
        error = command(2, f"docker-daemon:{host}/team/a:old")
        assert "the local Docker cannot find" in error and "Asking the registry" not in error


@given(st.data())
def test_no_damage_to_an_archive_gives_a_traceback(tmp_path_factory, data):
    folder, intact = tmp_path_factory.mktemp("damage"), packages.tar(layout([{"a": b"1"}]))
    at = (
        data.draw(st.integers(0, len(intact.rstrip(b"\0")) // tarfile.BLOCKSIZE))
        * tarfile.BLOCKSIZE
    )
    at += data.draw(st.integers(0, 150))
    (folder / "i.tar").write_bytes(
        intact[:at] + data.draw(st.binary(max_size=2)) + intact[at + 1 :]
    )
    with Store(HostSettings(str(folder))) as store:
        try:
            assert open_image(folder / "i.tar", store).files.text("/a") == "1"
        except UserError as error:
            assert error.fix
