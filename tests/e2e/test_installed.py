"""The command that pip installs, outside the checkout, with a registry and a Docker of its own."""

import base64
import crypt
import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import pytest

from dev.bench.services import empty_docker, free_port, serving
from support import packages
from support.archives import saved, write
from support.services import GitServer
from verlforge.core.host.settings import load_settings

HOST = load_settings()
os.environ["PATH"] = HOST.environment["PATH"]
LOGIN = "tester:secret"
PINS = ("bootstrap.txt", "lock.json", "requirements.txt")


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    """This machine's package sources, with an empty cache and with no Docker."""
    folder = tmp_path_factory.mktemp("user")
    (folder / "docker").mkdir()
    return {
        **HOST.environment,
        **({"SSL_CERT_FILE": HOST.ca_bundle, "PIP_CERT": HOST.ca_bundle} if HOST.ca_bundle else {}),
        "PIP_INDEX_URL": HOST.pypi_indexes[0],
        "PIP_EXTRA_INDEX_URL": " ".join(HOST.pypi_indexes[1:]),
        "VERLFORGE_CONDA_CHANNEL": HOST.conda_channel,
        "VERLFORGE_CACHE": str(folder / "cache"),
        "DOCKER_CONFIG": str(folder / "docker"),
        "DOCKER_HOST": f"unix://{folder}/none",
    }


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A git repository of the sources, with what builds and editors leave in a checkout."""
    folder = tmp_path_factory.mktemp("git")
    top = folder / "verlforge"
    for name in ("tools/verlforge", "tools/toolchain"):
        shutil.copytree(name, top / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(name, top)
    with GitServer(folder) as git:
        git.commit("verlforge", {"tools/verlforge/audit/more.yaml": "data: 1\n"})
        git.git("verlforge", "add", ".")
        git.commit("verlforge", {})
    (top / "bazel-verlforge").symlink_to(top)
    (top / "bazel-out").symlink_to(folder / "gone")
    for name in ("__pycache__/a.pyc", ".mypy_cache/a.json", "audit/report.py.orig"):
        (stray := top / "tools/verlforge" / name).parent.mkdir(exist_ok=True)
        stray.touch()
    return top


def new_venv(folder, env):
    """It has the machine's own Python, whose version need not be ours."""
    output("python3", "-m", "venv", folder, env=env)
    return folder / "bin"


@pytest.fixture(scope="module")
def wheel(checkout, env, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    output(
        sys.executable,
        "-m",
        "pip",
        "wheel",
        "--no-deps",
        "-w",
        folder,
        checkout,
        env=os.environ | env,
    )
    [file] = folder.glob("*.whl")
    return file


@pytest.fixture(scope="module")
def program(wheel, env, tmp_path_factory):
    programs = new_venv(tmp_path_factory.mktemp("venv"), env)
    output(programs / "pip", "install", wheel, env=env)
    return programs / "verlforge"


@pytest.fixture
def verlforge(program, env, tmp_path):
    def verlforge(status, *arguments, program=program, **more):
        done = subprocess.run(
            [program, *arguments], env=env | more, cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == status and "Traceback" not in done.stderr, (
            done.stdout + done.stderr
        )
        return done

    return verlforge


def test_the_wheel_has_the_package_and_the_pins_and_nothing_else(wheel, checkout):
    tracked = output("git", "ls-files", "verlforge", cwd=checkout / "tools").split()
    wanted = {*tracked, *(f"verlforge/toolchain/{name}" for name in PINS)}
    with zipfile.ZipFile(wheel) as archive:
        found = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert found == wanted - {"verlforge/BUILD.bazel"} and "verlforge/audit/more.yaml" in found


@pytest.fixture
def registry(tmp_path):
    """It needs a login."""
    address, folder = ("127.0.0.1", free_port()), tmp_path / "registry"
    folder.mkdir()
    hashed = crypt.crypt("secret", crypt.mksalt(crypt.METHOD_BLOWFISH, rounds=16))
    (folder / "htpasswd").write_text(f"tester:{hashed}\n")
    settings = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": str(folder)}},
        "http": {"addr": (host := f"{address[0]}:{address[1]}")},
        "auth": {"htpasswd": {"realm": "test", "path": str(folder / "htpasswd")}},
    }
    (folder / "config.yml").write_text(json.dumps(settings))
    with serving(["docker-registry", "serve", folder / "config.yml"], folder, address):
        yield host


def python_layer():
    """The locked Python with a shell and this machine's C library, and a package that is broken."""
    prefix, files = Path(sys.executable).resolve().parents[1], {}
    library = next(prefix.glob("lib/python3.[0-9][0-9]"))
    programs = [Path(sys.executable).resolve(), Path("/bin/sh")]
    modules = [*library.glob("lib-dynload/*.so"), *library.rglob("*.py")]
    for file in [programs[0], *(f for f in modules if "site-packages" not in f.parts)]:
        files[f"usr/{file.relative_to(prefix)}"] = file
    needed = re.findall(r"/\S+", output("ldd", *programs))
    files |= {name[1:]: Path(name) for name in needed if ".so" in name}
    files["bin/sh"] = programs[1]
    site = f"usr/{library.relative_to(prefix)}/site-packages"
    return {
        **{name: {"content": file.read_bytes(), "mode": 0o755} for name, file in files.items()},
        "usr/bin/python3": packages.symlink(programs[0].name),
        f"{site}/broken.py": b"import absent\n",
        f"{site}/broken-1.dist-info/METADATA": b"Name: broken\nVersion: 1\n",
        f"{site}/broken-1.dist-info/RECORD": b"broken.py,,\n",
    }


def test_it_audits_an_image_in_a_registry(verlforge, registry, tmp_path):
    auths = {registry: {"auth": base64.b64encode(LOGIN.encode()).decode()}}
    (tmp_path / "config.json").write_text(json.dumps({"auths": auths}))
    login, image = {"DOCKER_CONFIG": str(tmp_path)}, f"{registry}/team/a:1"
    write(tmp_path / "image.tar", saved(one=[python_layer()]))
    output(os.environ["CRANE"], "push", tmp_path / "image.tar", image, env=login)

    assert "docker login" in verlforge(2, "audit", image).stderr
    first = verlforge(1, "audit", image, "--json", "--junit=j.xml", "--sarif=s.json", **login)
    findings = json.loads(first.stdout)["findings"]
    [finding] = [each for each in findings if each["check"] == "imports"]
    assert finding["package"] == "broken" and "No module named 'absent'" in finding["cause"]
    assert len(ElementTree.parse(tmp_path / "j.xml").findall(".//failure")) == len(findings)
    [run] = json.loads((tmp_path / "s.json").read_text())["runs"]
    assert [result["level"] for result in run["results"]].count("error") == len(findings)
    second = verlforge(1, "audit", image, "--json", **login)
    assert second.stdout == first.stdout
    for step in ("Downloading", "Unpacking"):
        assert step in first.stderr and step not in second.stderr


def test_it_audits_an_image_in_the_local_docker(verlforge, env, registry, tmp_path):
    name = f"{registry}/team/a:1"  # If Docker is passed over, only our own registry is asked.

    with empty_docker(tmp_path / "daemon") as daemon:
        docker = {"DOCKER_HOST": daemon.host}

        def load(files):
            (tmp_path / "root.tar").write_bytes(packages.tar(files))
            output("docker", "import", tmp_path / "root.tar", name, env=env | docker)

        assert "cannot find" in verlforge(2, "audit", f"docker-daemon:{name}", **docker).stderr
        load({"root/.netrc": b"machine m password made-up"})
        first = verlforge(1, "audit", name, **docker)
        assert "/root/.netrc" in first.stdout and "Exporting" in first.stderr
        second = verlforge(1, "audit", f"docker-daemon:{name}", **docker)
        assert second.stdout == first.stdout and "Exporting" not in second.stderr
        assert "docker login" in verlforge(2, "audit", f"docker://{name}", **docker).stderr
        load({"note": b"The tag has moved."})
        verlforge(0, "audit", name, **docker)


def test_a_git_url_installs_it_too(verlforge, checkout, env, tmp_path):
    programs = new_venv(tmp_path / "venv", env)
    output(programs / "pip", "install", f"git+file://{checkout}", env=env)
    name = write(tmp_path / "image.tar", saved(one=[{"a": b"1"}]))
    # What the user's Python is told must not reach ours.
    (tmp_path / "pydantic.py").write_text("raise SystemExit(9)")
    done = verlforge(0, "audit", name, program=programs / "verlforge", PYTHONPATH=str(tmp_path))
    assert "Findings: 0." in done.stdout


def test_it_speaks_of_itself_and_not_of_bazel(verlforge):
    assert verlforge(0, "audit", "--help").stdout.startswith("usage: verlforge audit ")
    assert "needs a Bazel workspace" in verlforge(2, "lock", "cpu").stderr


def test_a_failure_to_get_the_tools_is_not_taken_for_a_finding(verlforge):
    assert "relative path" in verlforge(2, "audit", "a.tar", VERLFORGE_CACHE="cache").stderr
