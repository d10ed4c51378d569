"""//images:cpu through a real registry and a real Docker daemon, both started here."""

import base64
import crypt
import io
import json
import os
import subprocess
from pathlib import Path

import docker
import pytest

from dev.bench.services import empty_docker, free_port, serving
from support import packages
from verlforge.core.host.settings import load_settings

os.environ["PATH"] = load_settings().environment["PATH"]
LOGIN = "tester:secret"


@pytest.fixture
def registry(tmp_path):
    address = ("127.0.0.1", free_port())
    (tmp_path / "registry").mkdir()
    hashed = crypt.crypt("secret", crypt.mksalt(crypt.METHOD_BLOWFISH, rounds=16))
    (tmp_path / "htpasswd").write_text(f"tester:{hashed}\n")
    host = f"{address[0]}:{address[1]}"
    settings = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": str(tmp_path / "registry")}},
        "http": {"addr": host},
        "auth": {"htpasswd": {"realm": "test", "path": str(tmp_path / "htpasswd")}},
    }
    (tmp_path / "registry.yml").write_text(json.dumps(settings))
    command = ["docker-registry", "serve", tmp_path / "registry.yml"]
    with serving(command, tmp_path / "registry", address):
        yield host


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with empty_docker(tmp_path_factory.mktemp("docker") / "daemon") as running:
        loaded = command_of("LOAD", DOCKER_HOST=running.host)
        assert loaded.stdout == "Loaded verlforge/cpu:latest\n"
        yield docker.DockerClient(running.host, timeout=600)


def command_of(target, *arguments, **env):
    command = [os.environ[target], *arguments]
    return subprocess.run(command, env=os.environ | env, text=True, capture_output=True)


def skopeo(*arguments):
    return subprocess.check_output(["skopeo", *arguments], text=True)


def test_push_logs_in_sends_each_blob_once_and_keeps_the_digest(registry, tmp_path):
    def push(tag):
        return command_of("PUSH", f"{registry}/verl:{tag}", DOCKER_CONFIG=str(tmp_path))

    def uploads():
        return (tmp_path / "registry/log").read_text().count('"PUT /v2/verl/blobs/uploads/')

    assert "docker login" in push("one").stderr
    auths = {registry: {"auth": base64.b64encode(LOGIN.encode()).decode()}}
    (tmp_path / "config.json").write_text(json.dumps({"auths": auths}))
    assert (push("one").returncode, push("two").returncode) == (0, 0)
    remote = f"docker://{registry}/verl:two"
    found = json.loads(skopeo("inspect", "--tls-verify=false", f"--creds={LOGIN}", remote))
    assert found["Digest"] == Path(os.environ["DIGEST"]).read_text().strip()
    assert uploads() == len(found["Layers"]) + 1
    # Copying checks every blob against its digest.
    skopeo(
        "copy",
        "--src-tls-verify=false",
        f"--src-creds={LOGIN}",
        remote,
        f"dir:{tmp_path}/registry/copy",
    )


def test_skopeo_reads_the_layout():
    found = json.loads(skopeo("inspect", f"oci:{Path(os.environ['LAYOUT']).resolve()}"))
    assert found["Digest"] == Path(os.environ["DIGEST"]).read_text().strip()


def test_it_runs_as_any_user_on_a_read_only_root(daemon):
    output = daemon.containers.run(
        "verlforge/cpu",
        ["python", "-c", "import os, verl; print(os.getuid(), verl.__version__)"],
        user="4321",
        read_only=True,
        tmpfs={"/tmp": ""},
        network_mode="none",
    )
    assert output == b"4321 0.9.1\n"


def test_a_dockerfile_can_build_on_it(daemon, server, tmp_path):
    fields = "Maintainer: none\nDescription: test\nDepends: libc6, bash\n"
    deb = packages.deb(tmp_path, "extra", {"./usr/share/extra": b"from apt\n"}, fields)
    record = packages.locked("extra", content=deb.read_bytes())
    server.files["/extra.deb"] = deb.read_bytes()
    server.files["/Packages"] = (
        f"Package: extra\nVersion: 1\nArchitecture: amd64\n{fields}"
        f"Filename: extra.deb\nSize: {record.size}\nSHA256: {record.sha256}\n"
    ).encode()
    wheel = packages.wheel(
        tmp_path, "more", files={"more.py": "print('from pip')"}, requires=["torch"]
    )
    server.publish(wheel.name, wheel.read_bytes())
    dockerfile = f"""FROM verlforge/cpu
RUN echo 'deb [trusted=yes] {server.url} ./' > /etc/apt/sources.list \\
 && mv /etc/apt/sources.list.d/debian.sources /tmp && apt-get update && apt-get install -y extra
RUN pip install --index-url {server.url}/simple more && pip uninstall -y nvtx
"""
    image, _ = daemon.images.build(fileobj=io.BytesIO(dockerfile.encode()), network_mode="host")
    script = "cat /usr/share/extra && python -m more && ! python -c 'import nvtx' 2>/dev/null"
    output = daemon.containers.run(image, ["sh", "-c", script], network_mode="none")
    assert output == b"from apt\nfrom pip\n"


def test_load_without_a_daemon_says_what_to_do(tmp_path):
    result = command_of("LOAD", DOCKER_HOST=f"unix://{tmp_path}/none")
    assert "cpu.run` needs no daemon" in result.stderr and "Traceback" not in result.stderr
