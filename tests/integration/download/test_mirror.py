"""Exports from servers on loopback, then reads with those servers gone."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from support import packages
from support.packages import locked
from support.services import GitServer
from verlforge.cli import mirror as command
from verlforge.config.definition import load_definition
from verlforge.config.source_set import SourceSet
from verlforge.core.errors import UserError
from verlforge.core.files import sha256_of
from verlforge.core.host.settings import HostSettings
from verlforge.core.lockfile import Lock, write_lock
from verlforge.core.mirror_folder import VARIABLE, MirrorFolder
from verlforge.download.any_file import download_any
from verlforge.download.git import GitTree
from verlforge.download.hub import Hub
from verlforge.download.mirror_export import exclusive, export, files_of_lock, files_of_pin
from verlforge.download.models import find_files
from verlforge.download.registry import Registry
from verlforge.download.toolchain import wheels

WHEEL = locked("a", content=b"wheel")
CONDA = locked("b", "conda", content=b"conda", path="noarch/b.conda")
DEB = locked("c", "deb", content=b"deb", path="pool/c.deb", details={"suite": "trixie"})
LOCK = Lock({}, {"image": [WHEEL, CONDA], "build:a": [CONDA, DEB]})


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "a mirror"


@pytest.fixture
def machine(server, tmp_path):
    server.publish(WHEEL.filename, b"wheel")
    server.files |= {"/noarch/b.conda": b"conda", "/pool/c.deb": b"deb"}

    def machine(mirror=""):
        settings = HostSettings(
            str(tmp_path / "cache"),
            pypi_indexes=[f"{server.url}/simple"],
            conda_channel=server.url,
            debian_mirrors=[server.url],
            environment={VARIABLE: str(mirror), "HOME": str(tmp_path), "HF_ENDPOINT": server.url},
        )
        return Registry(Path("crane"), settings)

    return machine


def exported(folder, registry, lock=LOCK):
    with exclusive(folder) as mirror:
        return export(files_of_lock(lock, registry), mirror)


def fetched(file, registry, tmp_path):
    download_any(file, tmp_path / "out", registry)
    return (tmp_path / "out").read_bytes()


def titles(files):
    return sorted(file.title for file in files)


def test_every_set_of_a_lock_comes_back_with_no_request(machine, folder, server, tmp_path):
    assert titles(exported(folder, machine()).added) == ["a-1.0.whl", "b.conda", "c.deb"]
    server.requests.clear()
    contents = [fetched(file, machine(folder), tmp_path) for file in (WHEEL, CONDA, DEB)]
    assert (contents, server.requests) == ([b"wheel", b"conda", b"deb"], [])


def test_a_git_tree_outlives_its_server(machine, folder, tmp_path, private_store):
    with GitServer(tmp_path / "served") as git:
        commit, url = git.commit("r", {"a.txt": "a"}), f"{git.url}/r"
        tree = GitTree(url, commit, machine().settings, private_store, "")
        tree.write_archive(tmp_path / "tree.tar")
        content, details = (tmp_path / "tree.tar").read_bytes(), {"url": url, "commit": commit}
        file = locked("r", "git", content=content, details=details)
        assert exported(folder, machine(), Lock({}, {"build:r": [file]})).added
    assert fetched(file, machine(folder), tmp_path) == content


def test_a_model_outlives_the_hub(machine, folder, server, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ, HF_HUB_DISABLE_XET="1"))
    files = {"config.json": b"{}", "model.safetensors": b"weights"}
    server.publish_on_hub("model", "Org/Name", "c" * 40, files)
    hub = Hub(machine().settings)
    pin = hub.pin("model", "Org/Name", "main")
    with exclusive(folder) as mirror:
        export(files_of_pin(pin, "", hub), mirror)
    found = find_files(pin, "", Hub(machine(folder).settings))
    assert {name: path.read_bytes() for name, path in found.items()} == files
    assert {path.parent for path in found.values()} == {folder / "files"}


def test_a_second_export_mends_what_is_damaged_and_keeps_the_rest(machine, folder):
    exported(folder, machine())
    (folder / "files" / DEB.sha256).write_bytes(b"rot")
    (folder / "files" / "killed.partial").write_bytes(b"half")
    outcome = exported(folder, machine(folder))
    assert (titles(outcome.added), titles(outcome.kept)) == (["c.deb"], ["a-1.0.whl", "b.conda"])
    assert [f.name for f in (folder / "files").iterdir() if sha256_of(f) != f.name] == []


def test_every_vanished_file_is_named_and_the_others_are_exported(machine, folder, server):
    del server.files["/pool/c.deb"], server.files["/noarch/b.conda"]
    outcome = exported(folder, machine())
    assert (titles(outcome.failed), titles(outcome.added)) == (["b.conda", "c.deb"], ["a-1.0.whl"])
    assert [file.name for file in (folder / "files").iterdir()] == [WHEEL.sha256]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [(Path.unlink, "does not have this file"), (lambda f: f.write_text("rot"), "is damaged")],
)
def test_the_registry_makes_up_for_the_mirror_or_the_error_names_both(
    machine, folder, server, tmp_path, spoil, cause
):
    exported(folder, machine())
    spoil(folder / "files" / DEB.sha256)
    assert fetched(DEB, machine(folder), tmp_path) == b"deb"
    del server.files["/pool/c.deb"]
    with pytest.raises(UserError, match=f"(?s)HTTP 404.*{cause}\nFix: run //tools:mirror again"):
        fetched(DEB, machine(folder), tmp_path)


def test_format_1_opens_whole(machine, folder, server, tmp_path):
    (folder / "files").mkdir(parents=True)
    (folder / "mirror.json").write_text('{"format": 1}\n')
    (folder / "files" / DEB.sha256).write_bytes(b"deb")
    server.files.clear()
    assert fetched(DEB, machine(folder), tmp_path) == b"deb"


@pytest.mark.parametrize(
    ("marker", "message"),
    [
        (None, "is not a mirror"),
        ('{"format": 2}', "has mirror format 2"),
        ("[]", "does not give the mirror's format"),
        ("", "does not give the mirror's format"),
    ],
)
def test_a_folder_that_is_no_mirror_of_ours_is_refused(tmp_path, marker, message):
    if marker is not None:
        (tmp_path / "mirror.json").write_text(marker)
    with pytest.raises(UserError, match=message):
        MirrorFolder.configured({VARIABLE: str(tmp_path)})


def test_a_relative_path_is_refused():
    with pytest.raises(UserError, match="is a relative path"):
        MirrorFolder.configured({VARIABLE: "mirror"})


@pytest.mark.parametrize("name", [".", "thesis.tex", "thesis.tex/below"])
def test_an_export_leaves_other_peoples_files_alone(tmp_path, name):
    (tmp_path / "thesis.tex").write_text("")
    with pytest.raises(UserError, match="neither a mirror nor an empty folder"):
        MirrorFolder.for_writing(tmp_path / name)
    assert os.listdir(tmp_path) == ["thesis.tex"]


def test_stacks_are_named_by_folder_label_or_all(machine, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, file in (("one", WHEEL), ("two", DEB)):
        Path("images", name).mkdir(parents=True)
        stack = "format: 1\nvendor: cpu\napt: {suites: [trixie]}"
        Path("images", name, "stack.yaml").write_text(stack)
        definition = load_definition(name)
        write_lock(definition.lock_file, Lock(definition.requested(), {"image": [file]}))

    def wanted(name, source_set=SourceSet.DEFAULT):
        return titles(command.wanted_by([name], source_set, machine()))

    assert wanted("two") == wanted("//images:two") == wanted("images/two/") == ["c.deb"]
    assert wanted("all") == wanted("all", SourceSet.UPSTREAM) == ["a-1.0.whl", "c.deb"]
    with pytest.raises(UserError, match=r"no stack named three.\nFix: name one of one, two, "):
        wanted("three")


def test_the_tools_wheels_install_with_no_index(folder, server, tmp_path, monkeypatch):
    wheel = packages.wheel(tmp_path, "tool", files={"tool.py": "print('works')"})
    server.publish(wheel.name, wheel.read_bytes())
    (pins := tmp_path / "pins.txt").write_text(f"tool==1.0 --hash=sha256:{sha256_of(wheel)}")
    monkeypatch.setattr(wheels, "TOOL_PACKAGES", pins)
    monkeypatch.setattr(wheels, "_MACHINE_PYTHONS", ())
    monkeypatch.setenv("VERLFORGE_PYPI_INDEX", f"{server.url}/simple")
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_CACHE_DIR", "1")
    wheels.export_wheels(MirrorFolder.for_writing(folder))
    server.requests.clear()
    monkeypatch.setenv(VARIABLE, str(folder))
    wheels.install_wheels(pins, wheels.platform_options(), tmp_path / "site")
    output = subprocess.check_output([sys.executable, tmp_path / "site/tool.py"], text=True)
    assert (output, server.requests) == ("works\n", [])
