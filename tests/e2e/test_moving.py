"""Follows docs/moving.md, and compares the image with the one that `docker build` makes.

The team's servers are all on loopback. The base and the compilers come from this machine's mirrors.
"""

import contextlib
import io
import os
import shlex
import shutil
import subprocess
import tarfile
from types import SimpleNamespace

import docker
import pytest
import yaml

from dev.bench.services import empty_docker
from support import moving, packages
from support.server import FileServer
from support.services import GitServer, publish_debs, registry, signer
from support.workspace import Workspace
from verlforge.core.host.settings import load_settings

os.environ["PATH"] = load_settings().environment["PATH"]
IMAGES = ("from-docker", "verlforge/team")


def publish_base(space, reference, public, folder):
    """Docker's pip and apt must find nothing but the servers on loopback."""
    space.write(
        "images/base/stack.yaml",
        "format: 1\nvendor: cpu\napt: {suites: [trixie]}\ndebs: [git, passwd]",
    )
    # Starting from these pins spares downloads.
    shutil.copy(space.folder / "images/toy_cpu/lock.json", space.folder / "images/base")
    space.declare(images=["base"], packages=[])
    space.bazel("run", "//tools:lock", "--", "base")
    space.bazel("run", "//images:base.push", "--", f"{reference}-plain")
    layer = {
        "etc/apt/sources.list.d/.wh.debian.sources": b"",
        "etc/pip.conf": f"[global]\nindex-url = {public.url}/simple\n".encode(),
    }
    (folder / "layer.tar").write_bytes(packages.tar(layer))
    changes = [f"--append={folder}/layer.tar", f"--tag={reference}"]
    subprocess.run([os.environ["CRANE"], "mutate", *changes, f"{reference}-plain"], check=True)


def publish_launcher(server, gpg, folder):
    files = {
        f"./{path}": {"type": tarfile.DIRTYPE, "mode": 0o755}
        for path in ("opt", "opt/corp", "opt/corp/bin")
    }
    files["./opt/corp/bin/corp-launcher"] = {"content": b'#!/bin/sh\nexec "$@"\n', "mode": 0o755}
    deb = packages.deb(folder, "corp-launcher", files, "Maintainer: Test\nDescription: A test\n")
    publish_debs(server, gpg, "/corp", "stable", [deb])


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("moving")
    with contextlib.ExitStack() as stack:
        enter = stack.enter_context
        public, private, gpg = enter(FileServer()), enter(FileServer()), enter(signer())
        git, host = enter(GitServer(folder / "git")), enter(registry())
        daemon, space = enter(empty_docker(folder / "daemon")), Workspace(folder)
        stack.callback(space.remove)
        ours = {
            "registry.corp.example": host,
            "https://apt.corp.example": f"{public.url}/corp",
            "https://git.corp.example": git.url,
            "https://ci:": "http://ci:",
            "https://pypi.corp.example": private.url,
            "@pypi.corp.example": private.url.replace("http://", "@"),
            "pypi.corp.example": "127.0.0.1",
            "TOKEN": moving.PASSWORD,
        }
        publish_base(space, f"{host}/python-base:1", public, folder)
        publish_launcher(public, gpg, folder)
        moving.publish(folder, public, private)
        git.commit("graders", moving.GRADERS)
        git.git("graders", "tag", "v1")
        for name, text in {**moving.FILES, "Dockerfile": moving.shown("dockerfile", ours)}.items():
            space.write(f"team/{name}", text)
        (space.folder / "team/start.sh").chmod(0o755)
        (space.folder / "team/configs/grpo.yaml").chmod(0o640)

        (folder / "netrc").write_text(moving.shown("netrc", ours))
        space.env |= {"NETRC": str(folder / "netrc"), "DOCKER_HOST": daemon.host}
        space.env["VERLFORGE_PYPI_INDEX"] = f"{public.url}/simple"
        outputs = []
        for line in moving.shown("sh", {}).splitlines():
            program, *words = shlex.split(line)
            assert program == "tools/bazel"
            outputs.append(space.bazel(*words))
        asked_in_public = [path for path, _ in public.requests]

        options = ["--network=host", f"--build-arg=INDEX_PASSWORD={moving.PASSWORD}"]
        subprocess.run(
            ["docker", "build", *options, f"--tag={IMAGES[0]}", space.folder / "team"],
            env=os.environ | {"DOCKER_HOST": daemon.host, "DOCKER_BUILDKIT": "0"},
            check=True,
        )
        client = docker.DockerClient(daemon.host, timeout=600)
        yield SimpleNamespace(
            space=space, ours=ours, outputs=outputs, asked_in_public=asked_in_public, docker=client
        )


def output_of(world, script):
    """Runs a script in both images, which must print the same."""
    options = {"entrypoint": ["sh", "-ec", script], "network_mode": "none"}
    theirs, ours = (world.docker.containers.run(image, **options).decode() for image in IMAGES)
    assert ours == theirs
    return ours


def files_below(world, image, path):
    container = world.docker.containers.create(image, network_mode="none")
    content = io.BytesIO(b"".join(container.get_archive(path)[0]))
    with tarfile.open(fileobj=content) as archive:
        return {
            each.name: (
                each.mode,
                each.uid,
                each.gid,
                each.isfile() and archive.extractfile(each).read(),
            )
            for each in archive
        }


def test_the_stack_is_the_one_on_the_page_and_leaves_nothing_to_do(world):
    written = yaml.safe_load((world.space.folder / "images/team/stack.yaml").read_text())
    expected = yaml.safe_load(moving.shown("yaml", world.ours))
    # An index is named after its host.
    assert list(written.pop("indexes").values()) == list(expected.pop("indexes").values())
    assert written == expected
    assert "To do" not in world.outputs[0]


def test_the_password_is_in_no_file_and_no_output(world):
    files = [file.read_text() for file in (world.space.folder / "images/team").iterdir()]
    assert not any(moving.PASSWORD in text for text in [*files, *world.outputs])


def test_the_public_index_is_never_asked_for_a_private_package(world):
    assert "/simple/plain/" in world.asked_in_public
    assert not [path for path in world.asked_in_public if path.startswith("/simple/corp-")]


def test_the_python_packages_agree(world):
    listed = output_of(world, "pip list --format=freeze --no-cache-dir | tr _ - | sort").split()
    wanted = ["corp-core", "corp-graders", "corp-metrics", "plain", "rewards"]
    assert {f"{name}==1.0" for name in wanted} <= set(listed)


def test_the_debs_agree(world):
    assert "corp-launcher\t1\n" in output_of(world, "dpkg-query --show")


@pytest.mark.parametrize("path", ["/app", "/etc/team", "/usr/local/bin/start.sh"])
def test_the_copied_files_agree_in_content_mode_and_owner(world, path):
    theirs, ours = (files_below(world, image, path) for image in IMAGES)
    assert ours == theirs and ours


def test_the_settings_agree(world):
    theirs, ours = (world.docker.images.get(image).attrs["Config"] for image in IMAGES)
    for key in ("Entrypoint", "Cmd", "User", "WorkingDir", "ExposedPorts", "Volumes", "StopSignal"):
        assert (ours.get(key) or None) == (theirs.get(key) or None), key
    assert sorted(ours["Env"]) == sorted(theirs["Env"])


@pytest.mark.parametrize("image", IMAGES)
def test_the_entry_point_runs_as_the_user(world, image):
    assert world.docker.containers.run(image, network_mode="none") == b"trainer /app steps: 3\n1\n"
