"""The real apt, rattler and uv, against registries on loopback."""

import dataclasses
import hashlib
import json

import pytest

from support import packages
from support.services import publish_debs, signer
from verlforge.config.apt import Apt
from verlforge.config.yaml_file import load_yaml
from verlforge.core.errors import UserError
from verlforge.core.host.settings import HostSettings, load_settings
from verlforge.core.lockfile import Lock, read_lock
from verlforge.lock.apt_root import AptRoot
from verlforge.lock.changes import describe_changes
from verlforge.lock.conda import CondaResolver
from verlforge.lock.context import LockContext, Upgrade
from verlforge.lock.debs import DebResolver
from verlforge.lock.indexes import PythonIndexes
from verlforge.lock.provided import Provided
from verlforge.lock.toolchain import TOOLS_FILE, TOOLS_LOCK, Tools
from verlforge.lock.urls import UrlResolver
from verlforge.lock.uv import Uv
from verlforge.lock.wheels import WheelRequest, WheelResolver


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

        def resolve(*requirements, urls=(), installed=(), **fields):
            cache = tmp_path / f"run{len(server.requests)}"
            settings = HostSettings(str(cache), pypi_indexes=[f"{server.url}/simple"])
            bench = LockContext(settings, private_store)
            direct = [UrlResolver(bench, []).wheel(url, "stack.yaml") for url in urls]
            uv = Uv(bench, PythonIndexes(bench, {}), "3.12", "2.36")
            resolver = WheelResolver(uv, direct, installed)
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
        assert versions(self.resolve("app", provided=[Provided("lib", "0.5", [])])) == {"app": "1"}

    def test_a_clash_with_conda_names_the_version(self):
        with pytest.raises(UserError, match=r"(?s)stack\.yaml.*lib is held at 0\.5 by conda"):
            self.resolve("lib>=1", provided=[Provided("lib", "0.5", [], holder="conda")])

    @pytest.mark.parametrize("fields", [{"exclude": ["lib"]}, {"without_requirements": ["app"]}])
    def test_requirements_can_be_dropped(self, fields):
        assert versions(self.resolve("app", **fields)) == {"app": "1"}

    @pytest.mark.parametrize("plus", ["+", "%2B"])
    def test_a_wheel_by_address_takes_the_place_of_the_indexs_where_it_is_needed(
        self, server, plus
    ):
        self.publish("lib", "0.5+rocm7.0.git1", requires=["leaf"])
        self.publish("leaf", "1")
        url = f"{server.url}/files/lib-0.5{plus}rocm7.0.git1-py3-none-any.whl"
        files = self.resolve("app", urls=[url])
        assert versions(files) == {"app": "1", "leaf": "1", "lib": "0.5+rocm7.0.git1"}
        assert [file.details for file in files if file.name == "lib"] == [{"url": url}]
        assert versions(self.resolve("leaf", urls=[url])) == {"leaf": "1"}

    def test_a_wheel_by_address_must_suit_the_image_and_its_stated_hash(self, server):
        self.publish("lib", "2", tag="cp310-cp310-linux_x86_64")
        url = f"{server.url}/files/lib-2-cp310-cp310-linux_x86_64.whl"
        with pytest.raises(UserError, match=r"is not for Python 3\.12"):
            self.resolve("lib", urls=[url])
        with pytest.raises(UserError, match="not the one after its #"):
            self.resolve("lib", urls=[f"{url}#sha256={'0' * 64}"])

    def test_a_bases_packages_are_used_until_another_version_is_needed(self):
        installed = [Provided("lib", "0.5", []), Provided("unrelated", "1", [])]
        assert versions(self.resolve("app", installed=installed)) == {"app": "1"}
        assert versions(self.resolve("lib>=1", installed=installed)) == {"lib": "1"}

    def test_a_bases_torch_is_never_replaced_unasked(self):
        self.publish("torch", "3")
        self.publish("trainer", "1", requires=["torch>=2"])
        installed = [Provided("torch", "2.10.0a0+nv25.12", [])]
        assert versions(self.resolve("trainer", installed=installed)) == {"trainer": "1"}
        with pytest.raises(UserError, match=r"torch is held at 2\.10\.0a0\S* by the base image"):
            self.resolve("torch>=3", installed=installed)
        asked = self.resolve("torch", installed=installed, overrides=["torch==3"])
        assert versions(asked) == {"torch": "3"}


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
            bench = LockContext(load_settings(), shared_store)
            debs = read_lock(TOOLS_LOCK).files("apt")
            bench.downloaded(debs)
            direct = dataclasses.replace(bench.settings, debian_proxy="", environment={})
            root = AptRoot(LockContext(direct, shared_store), debs, server.url)
            with (root.state / "apt.conf").open("a") as configuration:
                configuration.write(f'Acquire::AllowInsecureRepositories "{unsigned_is_fine}";\n')
                configuration.write('Acquire::Retries::Delay "false";\n')
            self.resolver = DebResolver(root, server.url, Apt(suites=["sid"]), pins)
            return self.resolver.resolve(requests, "stack.yaml")

        self.publish, self.resolve = publish, resolve
        publish(("app", "1", "Depends: lib (>= 1)\n"), ("lib", "1", ""))

    def test_a_failing_mirror_is_not_blamed_on_the_stack(self, server):
        server.faults = [403] * 50
        with pytest.raises(UserError, match="Fix: put your credentials"):
            self.resolve(["app"])
        server.faults = [500] * 50
        with pytest.raises(UserError, match=r"Fix: try again later.*VERLFORGE_DEBIAN_MIRROR"):
            self.resolve(["app"])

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
        assert self.resolver.newest("app") == "2"
        assert versions(self.resolve(["app", "new"], first)) == {"app": "1", "lib": "2", "new": "2"}
        assert versions(self.resolve(["app"])) == {"app": "2", "lib": "2"}

    def test_an_unknown_package_is_named(self):
        with pytest.raises(UserError, match=r"(?s)stack\.yaml.*Unable to locate package nope"):
            self.resolve(["nope"])


@pytest.fixture(scope="module")
def gpg():
    with signer("--cert-digest-algo=SHA1") as gpg:  # As AMD's key is.
        yield gpg


class TestThirdPartyDebs:
    @pytest.fixture(autouse=True)
    def archives(self, server, gpg, shared_store, tmp_path):
        def publish(top, suite, gpg=gpg, **releases):
            debs = [packages.deb(tmp_path, name, {}, version=v) for name, v in releases.items()]
            publish_debs(server, gpg, top, suite, debs)

        def resolve(*requests, pins=(), **vendor):
            bench = LockContext(load_settings(), shared_store)
            bench.downloaded(debs := read_lock(TOOLS_LOCK).files("apt"))
            mirrors = {"http://archive.ubuntu.com": server.url}
            direct = dataclasses.replace(bench.settings, mirrors=mirrors, environment={})
            root = AptRoot(LockContext(direct, shared_store), debs, "")
            repositories = {
                name: {"url": f"{server.url}/{name}/", "key": f"{server.url}/{name}/key", **fields}
                for name, fields in {
                    "vendor": {"suite": "jammy", **vendor},
                    "flat": {"suite": "./"},
                }.items()
            }
            apt = Apt(
                distribution="ubuntu",
                suites=["jammy"],
                key=f"{server.url}/ubuntu/key",
                repositories=repositories,
            )
            keys = {name: tmp_path / name for name in ("ubuntu", *repositories)}
            for name, file in keys.items():
                file.write_bytes(gpg("--export", *["--armor"] * (name == "vendor")))
            return DebResolver(root, "", apt, pins, keys).resolve(requests, "stack.yaml")

        self.publish, self.resolve = publish, resolve
        publish("/ubuntu", "jammy", rocminfo="5", vim="1")
        publish("/vendor", "jammy", rocminfo="1")
        publish("/flat", "./", tool="1")

    def test_each_deb_records_its_own_archive(self, server):
        found = self.resolve("rocminfo", "tool", "vim", priority=600)
        assert {deb.name: f"{deb.details['url']}/{deb.path}" for deb in found} == {
            "rocminfo": f"{server.url}/vendor/pool/rocminfo_1_amd64.deb",
            "tool": f"{server.url}/flat/pool/tool_1_amd64.deb",
            "vim": "http://archive.ubuntu.com/ubuntu/pool/vim_1_amd64.deb",
        }

    def test_a_priority_outranks_a_newer_version_and_a_pin_outranks_both(self):
        assert versions(self.resolve("rocminfo")) == {"rocminfo": "5"}
        pins = self.resolve("rocminfo", priority=1001)
        assert versions(pins) == {"rocminfo": "1"}
        self.publish("/vendor", "jammy", rocminfo="2")
        assert self.resolve("rocminfo", pins=pins, priority=1001) == pins

    @pytest.mark.parametrize(("top", "suite"), [("/vendor", "jammy"), ("/flat", "./")])
    def test_another_signer_is_refused(self, top, suite):
        with signer() as stranger:
            self.publish(top, suite, stranger, tool="2")
        with pytest.raises(UserError, match=f"(?s)cannot read or verify.*{top}.* is not signed"):
            self.resolve("vim")

    def test_a_component_that_the_repository_lacks_is_named(self):
        with pytest.raises(UserError, match="vendor lists no amd64 packages in jammy"):
            self.resolve("vim", components=["mian"])

    def test_an_index_signed_with_sha1_is_refused(self, gpg):
        self.publish(
            "/flat",
            "./",
            lambda *words, **more: gpg("--digest-algo=SHA1", *words, **more),
            tool="2",
        )
        with pytest.raises(UserError, match="SHA1 is not considered secure"):
            self.resolve("tool")
