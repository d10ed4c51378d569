"""The real apt, rattler and uv, against registries on loopback."""

import dataclasses
import hashlib
import json

import pytest

from support import packages
from verlforge.errors import UserError
from verlforge.host.settings import HostSettings, load_settings
from verlforge.lockfile import Lock, read_lock
from verlforge.resolve.apt_root import AptRoot
from verlforge.resolve.changes import describe_changes
from verlforge.resolve.conda import CondaResolver
from verlforge.resolve.debs import DebResolver
from verlforge.resolve.supplied import Supplied
from verlforge.resolve.toolchain import TOOLS_FILE, TOOLS_LOCK, Tools
from verlforge.resolve.wheels import WheelRequest, WheelResolver
from verlforge.resolve.workbench import Upgrade, Workbench
from verlforge.stack.model import Apt
from verlforge.stack.yaml_file import load_yaml
from verlforge.unpack.python_layout import PythonLayout


def versions(files):
    return {file.name: file.version for file in files}


def test_the_tools_lock_is_current():
    requested = load_yaml(TOOLS_FILE, Tools, "").requested()
    assert read_lock(TOOLS_LOCK).requested == requested, "run //tools:lock -- tools"


class TestWheels:
    @pytest.fixture(autouse=True)
    def index(self, server, tmp_path, private_store):
        def publish(*arguments, **fields):
            wheel = packages.wheel(tmp_path, *arguments, **fields)
            server.publish(wheel.name, wheel.read_bytes())

        def resolve(*requirements, **fields):
            cache = tmp_path / f"run{len(server.requests)}"
            settings = HostSettings(str(cache), pypi_indexes=[f"{server.url}/simple"])
            resolver = WheelResolver(Workbench(settings, private_store), PythonLayout(), "2.36")
            return resolver.resolve(WheelRequest("stack.yaml", requirements, **fields))

        self.publish, self.resolve = publish, resolve
        publish("app", "1", requires=["lib"])
        publish("lib", "1")

    def test_pins_stay_until_they_are_released(self):
        first = self.resolve("app")
        self.publish("app", "2", requires=["lib"])
        self.publish("lib", "2")
        assert self.resolve("app", preferred=first) == first
        second = self.resolve("app", preferred=Upgrade(names=frozenset(["LIB"])).kept(first))
        changes = describe_changes(Lock({}, {"image": first}), Lock({}, {"image": second}))
        assert list(changes) == ["image:", "  ~ wheel lib 1 -> 2"]
        third = self.resolve("app", preferred=Upgrade(everything=True).kept(first))
        assert versions(third) == {"app": "2", "lib": "2"}

    def test_a_record_has_the_hash_and_no_address(self, server):
        [lib] = self.resolve("lib")
        content = server.files["/files/lib-1-py3-none-any.whl"]
        assert lib == packages.locked("lib", "wheel", "1", content, path=f"lib/{lib.filename}")

    def test_the_newest_wheel_that_the_images_glibc_runs_is_taken(self):
        for glibc in (17, 28, 39):
            self.publish("fast", "1", tag=f"cp312-cp312-manylinux_2_{glibc}_x86_64")
        assert "manylinux_2_28" in self.resolve("fast")[0].filename

    def test_what_conda_supplies_is_not_taken_from_the_index(self):
        assert versions(self.resolve("app", supplied=[Supplied("lib", "0.5", [])])) == {"app": "1"}

    def test_a_clash_with_conda_names_the_version(self):
        with pytest.raises(UserError, match=r"(?s)stack\.yaml.*fixed by `conda`.*lib 0\.5"):
            self.resolve("lib>=1", supplied=[Supplied("lib", "0.5", [])])

    @pytest.mark.parametrize("fields", [{"exclude": ["lib"]}, {"without_requirements": ["app"]}])
    def test_requirements_can_be_dropped(self, fields):
        assert versions(self.resolve("app", **fields)) == {"app": "1"}


def test_conda_keeps_pins_and_explains_conflicts(server, tmp_path):
    def record(version):
        fields = {"name": "a", "version": version, "build": "0", "build_number": 0, "depends": []}
        return fields | {"subdir": "noarch", "size": 1, "sha256": version * 64}

    repodata = {"packages": {}, "packages.conda": {f"a-{v}-0.conda": record(v) for v in "12"}}
    server.files["/c/noarch/repodata.json"] = json.dumps(repodata).encode()
    server.files["/c/linux-64/repodata.json"] = b'{"packages": {}}'
    resolver = CondaResolver(HostSettings(str(tmp_path), conda_channel=f"{server.url}/c"), "2.36")
    old = resolver.resolve(["a<2"], "stack.yaml")
    assert (old[0].path, old[0].sha256) == ("noarch/a-1-0.conda", "1" * 64)
    assert resolver.resolve(["a"], "stack.yaml", preferred=old) == old
    assert versions(resolver.resolve(["a"], "stack.yaml")) == {"a": "2"}
    with pytest.raises(UserError, match=r"stack\.yaml: `conda` cannot be satisfied"):
        resolver.resolve(["a>1"], "stack.yaml", fixed=old)


class TestDebs:
    @pytest.fixture(autouse=True)
    def archive(self, server, shared_store):
        def publish(*rows):
            index = "".join(
                f"Package: {name}\nVersion: {version}\nArchitecture: amd64\nSize: 1\n"
                f"Filename: pool/{name}_{version}.deb\nSHA256: {version * 64}\n{fields}\n"
                for name, version, fields in rows
            ).encode()
            server.files["/dists/sid/main/binary-amd64/Packages"] = index
            server.files["/dists/sid/Release"] = (
                "Suite: unstable\nCodename: sid\nDate: Thu, 01 Jan 2026 00:00:00 UTC\n"
                "Architectures: amd64\nComponents: main\nSHA256:\n"
                f" {hashlib.sha256(index).hexdigest()} {len(index)} main/binary-amd64/Packages\n"
            ).encode()

        def resolve(requests, pins=(), unsigned_is_fine=True):
            bench = Workbench(load_settings(), shared_store)
            debs = read_lock(TOOLS_LOCK).files("apt")
            bench.downloaded(debs)
            direct = dataclasses.replace(bench.settings, debian_proxy="", environment={})
            root = AptRoot(Workbench(direct, shared_store), debs, server.url)
            with (root.state / "apt.conf").open("a") as configuration:
                configuration.write(f'Acquire::AllowInsecureRepositories "{unsigned_is_fine}";\n')
            resolver = DebResolver(root, server.url, Apt(suites=["sid"]), pins)
            return resolver.resolve(requests, "stack.yaml")

        self.publish, self.resolve = publish, resolve
        publish(("app", "1", "Depends: lib (>= 1)\n"), ("lib", "1", ""))

    def test_an_unsigned_archive_is_refused(self):
        with pytest.raises(UserError, match="is not signed"):
            self.resolve(["app"], unsigned_is_fine=False)

    def test_pins_outlive_the_mirror_and_give_way_only_where_they_must(self):
        first = self.resolve(["app/sid"])
        self.publish(
            ("app", "2", "Depends: lib (>= 2)\n"),
            ("lib", "2", ""),
            ("new", "2", "Depends: lib (>= 2)\n"),
        )
        assert self.resolve(["app/sid"], first) == first
        assert versions(self.resolve(["app", "new"], first)) == {"app": "1", "lib": "2", "new": "2"}
        assert versions(self.resolve(["app"])) == {"app": "2", "lib": "2"}

    def test_an_unknown_package_is_named(self):
        with pytest.raises(UserError, match=r"(?s)stack\.yaml.*Unable to locate package nope"):
            self.resolve(["nope"])
