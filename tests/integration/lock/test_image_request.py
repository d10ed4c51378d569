"""What a stack, its requirements files and its projects ask for, resolved by the real uv."""

import hashlib
from pathlib import Path

import pytest

from support import packages
from support.services import GitServer
from verlforge.config.definition import load_definition
from verlforge.core.errors import UserError
from verlforge.core.host.settings import HostSettings
from verlforge.core.lockfile import Lock
from verlforge.lock.context import LockContext
from verlforge.lock.direct import DirectSources
from verlforge.lock.image_request import check_removed, image_request
from verlforge.lock.indexes import PythonIndexes
from verlforge.lock.native import native_packages
from verlforge.lock.provided import Provided
from verlforge.lock.urls import UrlResolver
from verlforge.lock.uv import Uv
from verlforge.lock.wheels import WheelResolver

SYSTEM = "vendor: cpu\napt: {suites: [trixie]}\n"
CONDA = [Provided("numpy", "2.1", [], holder="conda's numpy")]
# A build back end that tells the requirements only when it is run.
BACK_END = """\
import os, pathlib
def get_requires_for_build_wheel(config_settings=None):
    return ["lib"]
def prepare_metadata_for_build_wheel(folder, config_settings=None):
    import lib
    version = os.environ["SETUPTOOLS_SCM_PRETEND_VERSION"]
    (info := pathlib.Path(folder, "dyn.dist-info")).mkdir()
    (info / "METADATA").write_text(f"Name: dyn\\nVersion: {version}\\nRequires-Dist: app\\n")
    return info.name
"""


def project(name, *requires):
    return f'[project]\nname = "{name}"\nversion = "1.5"\ndependencies = {list(requires)}\n'


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def versions(files):
    assert len({file.name for file in files}) == len(files)
    return {file.name: file.version for file in files}


@pytest.fixture
def git(tmp_path):
    with GitServer(tmp_path / "git") as running:
        yield running


@pytest.fixture
def resolve(server, tmp_path, private_store, monkeypatch):
    monkeypatch.chdir(tmp_path)
    releases = [
        ("app", "1", ["lib"]),
        ("lib", "1", []),
        ("lib", "2", []),
        ("old", "1", ["numpy<2"]),
    ]
    for name, version, requires in [*releases, ("numpy", "1.0", []), ("numpy", "2.5", [])]:
        wheel = packages.wheel(tmp_path, name, version, {f"{name}.py": ""}, requires)
        server.publish(wheel.name, wheel.read_bytes())
    settings = HostSettings(str(tmp_path / "cache"), pypi_indexes=[f"{server.url}/simple"])

    def run(text, kept=()):
        write({"images/s/stack.yaml": f"format: 1\n{SYSTEM}{text}"})
        definition, context = load_definition("s"), LockContext(settings, private_store)
        uv = Uv(context, PythonIndexes(context, definition.stack.indexes), "3.12", "2.36")
        urls, previous = UrlResolver(context, kept), Lock({}, {"image": list(kept)})
        native = list(native_packages(definition, previous, urls, uv))
        run.direct = direct = DirectSources(urls, uv)
        request = image_request(definition, CONDA, native, direct, previous)
        files = WheelResolver(uv, direct.wheels).resolve(request)
        check_removed(definition, Lock({}, {"image": files}))
        return files

    return run


def test_a_projects_dependencies_and_the_extras_that_are_asked_for_are_locked(resolve):
    extras = '[project.optional-dependencies]\nmore = ["app"]\n'
    write({"rewards/pyproject.toml": project("rewards", "lib<2") + extras})
    assert versions(resolve("native: [//rewards]")) == {"lib": "1"}
    with_extra = resolve("native: [//rewards]\nwheels: ['rewards[more]']")
    assert versions(with_extra) == {"app": "1", "lib": "1"}


def test_so_are_those_of_a_recipes_folder(resolve):
    recipe = "format: 1\nsource: {folder: src, project: r==1}\n"
    write({"third_party/r/package.yaml": recipe})
    write(
        {"third_party/r/src/pyproject.toml": project("r", "lib"), "third_party/r/src/r.txt": "app"}
    )
    assert versions(resolve("native: [r]")) == {"lib": "2"}
    write({"third_party/r/package.yaml": recipe + "requires_file: r.txt"})
    assert versions(resolve("native: [r]")) == {"app": "1", "lib": "2"}


class TestAPackageThatIsProvided:
    def test_an_override_that_it_meets_brings_no_second_copy(self, resolve):
        assert versions(resolve("wheels: [old]\noverrides: [numpy>=2]")) == {"old": "1"}

    def test_an_override_that_it_does_not_meet_names_the_holder(self, resolve):
        write({"lib/pyproject.toml": project("lib")})
        with pytest.raises(UserError, match=r"lib is held at 1\.5 by lib/pyproject\.toml"):
            resolve("native: [//lib]\noverrides: [lib==1]")

    def test_a_request_for_another_version_names_the_holder_and_the_line(self, resolve):
        write({"images/s/r.txt": "app\nnumpy==2.5\n"})
        message = r"images/s/r\.txt:2 asks for numpy==2\.5, but numpy is held at 2\.1 by conda's"
        with pytest.raises(UserError, match=message):
            resolve("requirements: [r.txt]")
        write({"images/s/r.txt": "app\nold\n"})
        with pytest.raises(UserError, match=r"(?s)r\.txt:2 names old.*numpy is held at 2\.1"):
            resolve("requirements: [r.txt]")

    def test_two_providers_are_refused(self, resolve):
        write({"n/pyproject.toml": project("numpy")})
        with pytest.raises(UserError, match=r"both from conda's numpy and from n/pyproject"):
            resolve("native: [//n]")


def test_a_removed_package_must_not_come_back_unasked(resolve):
    write({"images/p/stack.yaml": f"format: 1\n{SYSTEM}wheels: [app, lib==1]"})
    with pytest.raises(UserError, match=r"(?s)stack.yaml:5: remove: lib would still.*`exclude`"):
        resolve("extends: p\nremove: [lib]")
    assert versions(resolve("extends: p\nremove: [lib]\nexclude: [lib]")) == {"app": "1"}
    assert versions(resolve("extends: p\nremove: [lib]\nwheels: [lib]"))["lib"] == "2"


def test_hashes_choose_among_a_releases_files_and_refuse_any_other(resolve, server, tmp_path):
    better = packages.wheel(tmp_path, "lib", "1", tag="cp312-cp312-linux_x86_64")
    server.publish(better.name, better.read_bytes())
    sha256 = hashlib.sha256(server.files["/files/lib-1-py3-none-any.whl"]).hexdigest()
    write({"images/s/r.txt": f"lib==1 --hash=sha256:{sha256}\n"})
    assert [file.sha256 for file in resolve("requirements: [r.txt]")] == [sha256]
    write({"images/s/r.txt": f"lib==2 --hash=sha256:{sha256}\n"})
    with pytest.raises(UserError, match="not among the hashes"):
        resolve("requirements: [r.txt]")


def test_an_index_that_a_file_names_must_be_declared(resolve):
    write({"images/s/r.txt": "--extra-index-url https://corp.example/simple\napp\n"})
    with pytest.raises(UserError, match=r"(?s)r\.txt:1 names the index.*`indexes:"):
        resolve("requirements: [r.txt]")


class TestGit:
    def test_a_branch_stays_at_its_commit_and_replaces_the_indexs_package(self, resolve, git):
        first = git.commit("mono", {"python/pyproject.toml": project("lib")})
        text = f"wheels: [app, 'lib @ git+{git.url}/mono@main#subdirectory=python']"
        files = resolve(text)
        assert versions(files) == {"app": "1", "lib": "1.5"}
        assert {"commit": first, "subdirectory": "python"}.items() <= files[1].details.items()
        second = git.commit("mono", {"a": ""})
        assert resolve(text, kept=files) == files
        assert resolve(text)[1].details["commit"] == second

    def test_what_it_requires_from_git_is_pinned_too(self, resolve, git):
        git.commit("inner", {"pyproject.toml": project("inner", "lib")})
        git.commit("outer", {"pyproject.toml": project("outer", f"inner @ git+{git.url}/inner")})
        files = resolve(f"wheels: ['outer @ git+{git.url}/outer']")
        assert {f.name: f.kind for f in files} == {"inner": "git", "lib": "wheel", "outer": "git"}

    def test_its_back_end_is_asked_if_the_files_do_not_tell(self, resolve, git):
        system = '[build-system]\nrequires = []\nbuild-backend = "back"\nbackend-path = ["."]\n'
        git.commit("dyn", {"pyproject.toml": system, "back.py": BACK_END})
        git.git("dyn", "tag", "v3.1")
        files = resolve(f"wheels: ['dyn @ git+{git.url}/dyn@v3.1']")
        assert versions(files) == {"app": "1", "dyn": "3.1", "lib": "2"}
        assert resolve.direct.git["dyn"].build_requires == ["lib"]
        git.commit("dyn", {"back.py": "raise SystemExit('no torch here')"})
        with pytest.raises(UserError, match=r"(?s)no torch here.*give it a recipe"):
            resolve(f"wheels: ['dyn @ git+{git.url}/dyn@main']")

    @pytest.mark.parametrize(
        ("requirement", "message"),
        [
            ("other @ git+URL/lib", "holds the project lib, not other"),
            ("lib @ git+URL/lib#subdirectory=src", "has no pyproject.toml"),
            ("lib @ git+URL/lib@absent", "has no commit absent"),
        ],
    )
    def test_a_mistake_is_named(self, resolve, git, requirement, message):
        git.commit("lib", {"pyproject.toml": project("lib")})
        with pytest.raises(UserError, match=message):
            resolve(f"wheels: ['{requirement.replace('URL', git.url)}']")

    def test_one_that_only_an_unused_extra_needs_is_not_downloaded(self, resolve, git):
        extras = f'[project.optional-dependencies]\ndev = ["tool @ git+{git.url}/tool"]\n'
        git.commit("lib", {"pyproject.toml": project("lib") + extras})
        write({"r/pyproject.toml": project("r", f"lib @ git+{git.url}/lib") + extras})
        assert versions(resolve("native: [//r]")) == {"lib": "1.5"}
        git.commit("tool", {"pyproject.toml": project("tool")})
        for extra in ("r[dev]", "lib[dev]"):
            assert "tool" in versions(resolve(f"native: [//r]\nwheels: ['{extra}']"))


def test_the_requirements_of_any_kind_of_package_can_be_ignored(resolve, server, git):
    git.commit("g", {"pyproject.toml": project("g", f"lib @ git+{git.url}/absent")})
    write({"r/pyproject.toml": project("r", "lib")})
    wheels = f"['g @ git+{git.url}/g', {server.url}/files/app-1-py3-none-any.whl]"
    files = resolve(f"native: [//r]\nwheels: {wheels}\nwithout_requirements: [app, g, r]")
    assert versions(files) == {"app": "1", "g": "1.5"}
