"""`why`, and the questions that `lock` answers, with the real uv and rattler on loopback.

apt needs a root, so a fixed list of debs stands in for it here.
"""

import hashlib
import json
import sys
import types

import pytest

from support import packages
from support.services import GitServer
from verlforge.archive.python_layout import PythonLayout
from verlforge.cli.__main__ import main
from verlforge.config.locked_base import LockedBase
from verlforge.core.lockfile import Lock, read_lock, write_lock
from verlforge.lock.newer import MAX_EXPLAINED
from verlforge.lock.stack import StackResolver

DEBS = {
    "libc6": ("2.36-1", {"Essential": "yes"}),
    "curl": ("8", {"Depends": "libcurl (= 8), libc6"}),
    "libcurl": ("8", {"Depends": "absent | libc6 (>= 2)"}),
}
HEAD = "format: 1\nvendor: cpu\napt: {suites: [trixie]}\n"


class World:
    """A workspace, a Python index and a conda channel."""

    def __init__(self, server, folder, monkeypatch, capsys):
        self.server, self.folder, self.monkeypatch, self.capsys = (
            server,
            folder,
            monkeypatch,
            capsys,
        )
        self.workspace, self.records, self.runs = folder / "workspace", {}, 0
        self.lock_file = self.workspace / "images/s/lock.json"
        server.files["/c/linux-64/repodata.json"] = b'{"packages": {}}'
        self.conda("python", "3.12.1")
        self.conda("pip", "1")

    def wheel(self, name, *versions, requires=()):
        for version in versions:
            wheel = packages.wheel(self.folder, name, version, {f"{name}.py": ""}, requires)
            self.server.publish(wheel.name, wheel.read_bytes())

    def conda(self, name, version, *depends, provides=None):
        metadata = f"Name: {provides}\nVersion: {version}\n".encode()
        files = {f"lib/python3.12/site-packages/{provides}-{version}.dist-info/METADATA": metadata}
        content = packages.conda(self.folder, name, files if provides else {}).read_bytes()
        self.server.files[f"/c/noarch/{name}-{version}-0.conda"] = content
        self.records[f"{name}-{version}-0.conda"] = {
            "name": name,
            "version": version,
            "build": "0",
            "build_number": 0,
            "subdir": "noarch",
            "depends": [*depends, *["python"] * bool(provides)],
            "size": len(content),
            "sha256": hashlib.sha256(content).hexdigest(),
        }
        repodata = {"packages": {}, "packages.conda": self.records}
        self.server.files["/c/noarch/repodata.json"] = json.dumps(repodata).encode()

    def write(self, name, text):
        (self.workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (self.workspace / name).write_text(text)

    def stack(self, text):
        """The text starts at line 4."""
        self.write("images/s/stack.yaml", HEAD + text)

    def locked(self, text):
        self.stack(text)
        return self.run("lock s")

    def run(self, words, status=0):
        """Returns what the command printed, with single spaces. Only a plain `lock` may write."""
        self.runs += 1
        variables = {
            "BUILD_WORKSPACE_DIRECTORY": self.workspace,
            "VERLFORGE_CACHE": self.folder / f"cache{self.runs}",
            "VERLFORGE_PYPI_INDEX": f"{self.server.url}/simple",
            "VERLFORGE_CONDA_CHANNEL": f"{self.server.url}/c",
        }
        for name, value in variables.items():
            self.monkeypatch.setenv(name, str(value))
        self.monkeypatch.setattr(sys, "argv", ["verlforge", "--crane=crane", *words.split()])
        before = self.contents()
        with pytest.raises(SystemExit) as raised:
            main()
        output = " ".join("".join(self.capsys.readouterr()).split())
        assert (raised.value.code or 0) == status, output
        if any(word in words for word in ("why", "--dry-run", "--check", "--outdated")):
            assert self.contents() == before
        return output

    def contents(self):
        return {file: file.read_bytes() for file in self.workspace.rglob("*") if file.is_file()}


@pytest.fixture
def world(server, tmp_path, monkeypatch, capsys):
    def resolve(requests, _):
        with_curl = any(request.startswith("curl") for request in requests)
        return [
            packages.locked(name, "deb", version, name.encode(), details={"suite": "s", **fields})
            for name, (version, fields) in DEBS.items()
            if with_curl or name == "libc6"
        ]

    apt = types.SimpleNamespace(resolve=resolve, newest=lambda _: "9")
    monkeypatch.setattr(StackResolver, "_deb_resolver", lambda *_: apt)
    monkeypatch.setenv("SSL_CERT_FILE", "")  # The command sets it, and this undoes that.
    monkeypatch.delenv("SSL_CERT_FILE")
    made = World(server, tmp_path, monkeypatch, capsys)
    made.wheel("app", "1", requires=["lib<2"])
    made.wheel("lib", "1", "2")
    return made


def project(*requires, build=()):
    return (
        f'[project]\nname = "rewards"\nversion = "1"\ndependencies = {list(requires)}\n'
        f"[build-system]\nrequires = {list(build)}\n"
    )


class TestWhy:
    def test_a_chain_leads_to_the_line_and_an_upper_bound_is_quoted(self, world):
        world.write("images/s/r.txt", "# Ours.\napp\n")
        world.locked("requirements: [r.txt]")
        answer = world.run("why s LIB")
        assert "lib <- app <- `app` at images/s/r.txt:2" in answer
        assert "beside app 1, uv says: Because" in answer
        assert "depends on lib<2" in answer or "depend on lib<2" in answer
        assert "--upgrade" not in answer

    def test_a_limit_is_named_with_its_line_in_an_included_file(self, world):
        world.write("images/shared/limits.yaml", "format: 1\nconstraints:\n- app<9\n- lib<2\n")
        world.locked("include: [../shared/limits.yaml]\nwheels: [lib]")
        assert "has `lib<2` at images/shared/limits.yaml:4" in world.run("why s lib")

    def test_the_command_that_it_gives_moves_the_package(self, world):
        world.locked("wheels: [app]")
        world.wheel("app", "2", requires=["lib"])
        assert "Only the lock holds it. `tools/bazel run //tools:lock -- s --upgrade app` " in (
            world.run("why s app")
        )
        assert "-- s --upgrade lib app` moves it to 2." in world.run("why s lib")
        assert "~ wheel lib 1 -> 2" in world.run("lock s --upgrade lib app")

    def test_a_conda_package_answers_to_the_name_that_pip_knows(self, world):
        for version in "12":
            world.conda("pytorch", version, provides="torch")
        world.conda("vision", "1", "pytorch <2")
        world.wheel("trainer", "1", requires=["torch"])
        world.locked("conda: [vision]\nwheels: [trainer]")
        answer = world.run("why s torch")
        assert "pytorch 1 is in the image as a conda package, which pip knows as torch" in answer
        assert "pytorch <- vision <- `vision` at images/s/stack.yaml:4" in answer
        assert "pytorch <- trainer <- `trainer` at images/s/stack.yaml:5" in answer
        assert "`pytorch <2` is required by vision 1" in answer

    def test_a_conda_build_for_another_python_is_not_a_newer_release(self, world):
        world.conda("tool", "1")
        world.locked("conda: [tool]")
        world.conda("tool", "3", "python >=3.13")
        assert "no newer release" in world.run("why s tool")
        world.conda("tool", "2", "python >=3.12,<3.13.0a0")
        assert "-- s --upgrade tool` moves it to 2." in world.run("why s tool")

    def test_a_deb_needs_no_network(self, world):
        world.locked("debs: [curl]")
        world.server.requests.clear()
        answer = world.run("why s libcurl")
        assert "libcurl <- curl <- `curl` at images/s/stack.yaml:4" in answer
        assert "`libcurl (= 8)` is required by curl" in answer
        assert "--upgrade libcurl curl`" in answer
        assert not world.server.requests

    def test_a_project_its_dependency_and_its_build_root(self, world):
        world.write("rewards/pyproject.toml", project("lib<2", build=["app"]))
        world.locked("native: [//rewards]")
        answer = world.run("why s lib")
        assert "lib <- rewards (rewards/pyproject.toml) <- `//rewards` at images/s/stack" in answer
        assert "has `lib<2` at rewards/pyproject.toml:4" in answer
        assert "rewards 1 is in the image as a native package" in world.run("why s rewards")
        assert "wheel app 1 is only in: the build root of rewards" in world.run("why s app")

    def test_a_wheel_by_url_is_held_by_its_line(self, world):
        url = f"{world.server.url}/files/lib-1-py3-none-any.whl"
        world.locked(f"wheels: [app, 'lib @ {url}']")
        answer = world.run("why s lib")
        assert "lib <- app <- " in answer
        assert f"{url}` at images/s/stack.yaml:4." in answer.partition("What holds")[2]

    def test_a_branch_is_held_at_its_commit(self, world):
        with GitServer(world.folder / "git") as git:
            commit = git.commit("rewards", {"pyproject.toml": project("lib")})
            world.locked(f"wheels: ['rewards @ git+{git.url}/rewards@main']")
            assert "lib <- rewards <- `rewards @ git+" in world.run("why s lib")
            assert f"keeps main at the commit {commit[:12]}" in world.run("why s rewards")

    def test_a_package_of_the_base_is_held_by_it(self, world):
        world.locked("wheels: [app]")
        lock = read_lock(world.lock_file)
        config = packages.locked("base", "blob", details={"url": "registry/base"})
        base = LockedBase(config, [], PythonLayout(), {}, {"lib": "0.5"})
        image = [file for file in lock.files("image") if file.name != "lib"]
        write_lock(world.lock_file, Lock(lock.requested, {"image": image, "base": base.records()}))
        answer = world.run("why s lib")
        assert "lib 0.5 is in the image as a package of the base image" in answer
        assert "lib <- app <- " in answer

    def test_an_absent_package_gets_close_names_or_its_cause(self, world):
        world.locked("wheels: [app]\nexclude: [lib]")
        assert "did you mean app?" in world.run("why s apps", status=1)
        assert "left out by `lib` at images/s/stack.yaml:5" in world.run("why s lib", status=1)

    @pytest.mark.parametrize("edit", ["[app, nowhere]", "[app, lib==2]", "[app==7]"])
    def test_a_lock_that_is_out_of_date_still_answers(self, world, edit):
        world.locked("wheels: [app]")
        world.stack(f"wheels: {edit}")
        answer = world.run("why s lib")
        assert "written before `wheels` changed" in answer
        assert "lib 1 is in the image" in answer
        assert "lib <- app <- " in answer

    def test_it_answers_after_remove_has_failed(self, world):
        world.locked("debs: [curl, libcurl]")
        world.write("images/t/stack.yaml", "format: 1\nextends: s\nremove: [libcurl]")
        assert "//tools:why -- t libcurl" in world.run("lock t", status=1)
        answer = world.run("why t libcurl")
        assert "requires it: libcurl <- curl <- `curl` at images/s/stack.yaml:4 What" in answer


class TestFarBehind:
    @pytest.fixture(autouse=True)
    def releases(self, world):
        world.wheel("engine", "0.5.2")
        world.wheel("engine", "0.5.9", requires=["lib>=2"])

    def test_what_held_it_back_is_said_once(self, world):
        output = world.locked("wheels:\n- engine\n- lib==1")
        assert "warning: engine gets version 0.5.2, far behind 0.5.9." in output
        assert "depends on lib>=2" in output
        assert "has `lib==1` at images/s/stack.yaml:6" in output
        assert "warning" not in world.run("lock s")

    @pytest.mark.parametrize("wanted", ["engine==0.5.2", "engine<0.5.5", "app"])
    def test_the_users_own_choice_and_a_mere_dependency_get_no_warning(self, world, wanted):
        assert "warning" not in world.locked(f"wheels: [{wanted}]\nconstraints: [lib<3]")

    def test_a_release_that_was_only_passed_over_can_be_asked_for(self, world):
        world.wheel("aaa", "1")
        world.wheel("aaa", "1.1", requires=["lib<2"])
        output = world.locked("wheels: [aaa, engine]")
        assert "asks for `engine>=0.5.9`. That would also change aaa 1.1 -> 1, lib 1 -> 2" in output

    def test_a_conda_package_is_warned_of_too(self, world):
        world.conda("tool", "1")
        world.conda("tool", "2", "absent")
        output = world.locked("conda: [tool]")
        assert "tool gets version 1, far behind 2. Asked for tool 2, conda says:" in output
        assert "absent" in output

    def test_only_a_few_are_explained(self, world):
        names = [f"p{number}" for number in range(MAX_EXPLAINED + 1)]
        for name in names:
            world.wheel(name, "1")
            world.wheel(name, "2", requires=["lib>=2"])
        output = world.locked(f"wheels: [lib==1, {', '.join(names)}]")
        assert output.count("uv says") == MAX_EXPLAINED
        assert f"//tools:why -- s {names[-1]}" in output


def test_a_dry_run_shows_what_the_lock_then_does(world):
    world.wheel("backend", "1")
    world.write("rewards/pyproject.toml", project(build=["backend"]))
    world.stack("native: [//rewards]\nwheels: [app]")
    assert "rewards: it is new" in world.run("lock s --dry-run")
    world.run("lock s")
    assert "no package would change" in world.run("lock s --dry-run")
    world.wheel("app", "2")
    world.wheel("backend", "2")
    assert "recompiles no native package" in world.run("lock s --dry-run --upgrade app")
    preview = world.run("lock s --dry-run --upgrade backend")
    assert "~ wheel backend 1 -> 2 The image's downloads:" in preview
    assert "To compile: rewards: its build root changed (backend)" in preview
    done = world.run("lock s --upgrade backend")
    assert done.partition("Wrote")[0] == preview.partition("images/s/lock.json was not")[0]


def test_outdated_separates_what_would_move_from_what_is_held(world):
    world.conda("tool", "1")
    world.locked("wheels: [app]\nconda: [tool<2]\ndebs: [curl=8]")
    world.wheel("app", "2", requires=["lib<2"])
    world.conda("tool", "2")
    moving, held = world.run("lock s --outdated").split("Held back even then:")
    assert "would move these: image: ~ wheel app 1 -> 2" in moving
    assert "deb curl 8, newest 9 The stack has `curl=8` at images/s/stack.yaml:6" in held
    assert "conda tool 1, newest 2 The stack has `tool<2` at images/s/stack.yaml:5" in held
    assert "wheel lib 1, newest 2 Asked for lib 2 beside app 2" in held


def test_check_needs_no_network_and_goes_through_all_stacks(world):
    world.locked("wheels: [app]")
    world.server.requests.clear()
    assert world.run("lock all --check") == "images/s/lock.json is current."
    world.write("images/a/stack.yaml", HEAD)
    output = world.run("lock all --check", status=1)
    assert "images/s/lock.json is current." in output
    assert "images/a/stack.yaml has no lock" in output
    world.stack("wheels: [lib]")
    assert "because `wheels` changed" in world.run("lock s --check", status=1)
    assert not world.server.requests


def test_the_models_are_checked_and_previewed(world):
    config = "verl_config:\n  required_models: [org/m]\n"
    world.write("ci/verl_config.yml", config)
    world.write("ci/suites.yaml", "format: 1\nimages: {cpu: s}\n")
    world.monkeypatch.setenv("HF_ENDPOINT", world.server.url)
    world.server.publish_on_hub("model", "org/m", "a" * 40, {"m.safetensors": b"x" * 200_000})
    assert "model org/m" in world.run("lock models --check", status=1)
    assert "(+0.2 MB). ci/lock.json was not written." in world.run("lock models --dry-run")
    world.run("lock models")
    assert "is current" in world.run("lock models --check")
    world.server.publish_on_hub("model", "org/m", "b" * 40, {"m.safetensors": b"y"})
    assert f"{'a' * 40} -> {'b' * 40}" in world.run("lock models --outdated")
