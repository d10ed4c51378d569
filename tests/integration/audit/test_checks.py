"""Each rule, on small packages in a real root with Python and gcc."""

import os

import pytest

from support.lab import SITE, Lab, locked_root

EXTENSION = "ext.cpython-312-x86_64-linux-gnu.so"


@pytest.fixture(scope="module")
def trees(shared_store):
    return locked_root(shared_store, os.environ["LOCK"], "build:verl", "deb", "conda")


@pytest.fixture
def lab(shared_store, trees):
    return Lab(shared_store, trees)


def library(path, defines="", uses="", options=""):
    """A command that compiles one. It may define a function, and call another."""
    source = f"void {uses}(void); void use(void) {{ {uses}(); }}" * bool(uses)
    source += f"void {defines}(void) {{}}" * bool(defines)
    name = path.rpartition("/")[2]
    return (
        f"mkdir -p $(dirname {path}); echo '{source}' | cc -shared -fPIC -x c - -x none "
        f"-Wl,-soname,{name},--no-as-needed -o {path} {options}\n"
    )


def notes(report):
    return [f"{note.package}: {note.text}" for note in report.notes if note.package]


class TestLinking:
    @pytest.fixture(autouse=True)
    def extension(self, lab):
        lab.distribution("app", built=[EXTENSION])

    def test_a_library_is_found_only_where_the_loader_looks(self, lab):
        lab.shell(library("far/libx.so", "x") + library(EXTENSION, uses="x", options="far/libx.so"))
        [finding] = lab.report("linking").findings
        assert (finding.package, finding.cause) == (
            "app",
            "it needs libx.so, which the loader cannot find",
        )
        assert f"put {SITE}/far on LD_LIBRARY_PATH" in finding.fix
        lab.env["LD_LIBRARY_PATH"] = f"{SITE}/far"
        assert lab.findings("linking") == []

    @pytest.mark.parametrize("options", ["far/libx.so", ""])
    def test_a_required_distribution_may_have_loaded_it(self, lab, options):
        lab.shell(library("far/libx.so", "x") + library(EXTENSION, uses="x", options=options))
        lab.distribution("far", built=["far/libx.so"])
        assert len(lab.findings("linking")) == 1
        lab.distribution("app", requires=["far"], built=[EXTENSION])
        assert lab.findings("linking") == []

    def test_an_undefined_symbol_is_found_and_pythons_are_not(self, lab):
        lab.shell(library(EXTENSION, uses="PyErr_Clear"))
        assert lab.findings("linking") == []
        lab.shell(library(EXTENSION, uses="gone"))
        assert lab.findings("linking") == [f"app: {EXTENSION}: no library defines gone"]

    def test_a_missing_symbol_version_is_found(self, lab):
        def versioned(name):
            script = f"echo '{name} {{ x; }};' > /tmp/v\n"
            return script + library("libx.so", "x", options="-Wl,--version-script,/tmp/v")

        linked = library(EXTENSION, uses="x", options="libx.so -Wl,-rpath,'$ORIGIN'")
        lab.shell(versioned("NEW") + linked + versioned("OLD"))
        assert lab.findings("linking") == [
            f"app: {EXTENSION}: {SITE}/libx.so lacks the symbol version NEW"
        ]

    def test_the_driver_and_plug_ins_are_told_apart_from_faults(self, lab):
        lab.distribution("app", built=[EXTENSION, "plug.so"])
        lab.shell(
            library("/tmp/libcuda.so.1", "cuInit")
            + library(EXTENSION, uses="cuInit", options="/tmp/libcuda.so.1")
            + library("/tmp/libmpi.so", "mpi")
            + library("plug.so", uses="mpi", options="/tmp/libmpi.so")
        )
        report = lab.report("linking")
        assert report.findings == []
        assert notes(report) == [
            "app: plug-ins that need libmpi.so",
            "app: what it uses of the driver's libcuda.so.1",
        ]

    def test_an_extension_for_another_torch_is_found(self, lab):
        lab.distribution("torch", "2.9", {"torch/version.py": ""})
        lab.shell(
            library("torch/lib/libc10.so", "_ZN3c103newEv")
            + library(EXTENSION, uses="_ZN3c103oldEv", options="torch/lib/libc10.so")
        )
        cause = "it was built against another torch: this one lacks _ZN3c103oldEv"
        assert lab.findings("one-stack") == [f"app: {EXTENSION}: {cause}"]


class TestOneStack:
    def test_torch_must_be_the_vendors(self, lab):
        lab.distribution("torch", "2.9", {"torch/version.py": "cuda: str = '13.0'\nhip = None"})
        assert lab.findings("one-stack", vendor="cuda") == []
        [finding] = lab.findings("one-stack", architectures=["gfx942"])
        assert finding.endswith("torch 2.9 is built for cuda, and the image is for rocm")

    def test_two_tritons_and_the_files_that_they_share_are_found(self, lab):
        lab.distribution("triton", "3", {"triton/__init__.py": "a", "same.py": ""})
        lab.distribution("pytorch_triton_rocm", "2", {"triton/__init__.py": "b", "same.py": ""})
        shared, twice = lab.findings("one-stack")
        assert shared.endswith("triton/__init__.py: triton owns this file too, with other content")
        assert twice.endswith("more than once: pytorch-triton-rocm 2, triton 3")

    def test_two_nvshmems_are_found_unless_they_are_the_same(self, lab):
        lab.write({"/a/libnvshmem_host.so.3": "1", "/b/libnvshmem_host.so.3": "1"})
        assert lab.findings("one-stack") == []
        lab.write({"/b/libnvshmem_host.so.3": "2"})
        [finding] = lab.findings("one-stack")
        assert "a different NVSHMEM at /b/" in finding

    def test_requirements_hold_with_their_markers_and_extras(self, lab):
        lab.distribution("app", requires=["lib[x]>=2", "old; python_version<'3'", "y; extra=='y'"])
        lab.distribution("lib", "2rc1", requires=["for-x; extra=='x'", "pip<1"])
        assert [
            finding.partition("it requires ")[2].partition(",")[0]
            for finding in lab.findings("one-stack")
        ] == ["lib>=2", "pip<1"]
        lab.distribution("app", requires=["lib[x]"])
        cause = "it requires lib[x], which requires for-x, and it is not installed"
        assert f"app: app-1.dist-info: {cause}" in lab.findings("one-stack")

    @pytest.mark.parametrize(("version", "count"), [("2.8.3", 0), ("2.8.4", 1), ("2.0", 1)])
    def test_flash_attention_must_be_in_transformer_engines_range(self, lab, version, count):
        limits = (
            '    version_required = PkgVersion("2.1.1")\n    max_version = PkgVersion("2.8.3")\n'
        )
        path = "transformer_engine/pytorch/attention/dot_product_attention/utils.py"
        lab.distribution("transformer_engine", files={path: limits})
        lab.distribution("flash_attn", version)
        assert len(lab.findings("one-stack")) == count


class TestImports:
    @pytest.mark.parametrize(
        ("source", "cause"),
        [
            ("open(__file__ + '.cache', 'w')", "Read-only file system"),
            ("import os, pwd; pwd.getpwuid(os.getuid())", "uid not found"),
            ("import ctypes; ctypes.string_at(0)", "Python dies of SIGSEGV"),
            ("raise SystemExit('no')", "SystemExit: no"),
        ],
    )
    def test_what_fails_on_a_cluster_is_found(self, lab, source, cause):
        lab.distribution("app", files={"space/app/__init__.py": source})
        [finding] = lab.findings("imports")
        assert (
            finding.startswith("app: ")
            and "importing space.app fails" in finding
            and cause in finding
        )

    def test_one_fault_is_reported_once_and_where_it_is(self, lab):
        lab.distribution("lib", files={"lib.py": "import gone", "tests/__init__.py": "1/0"})
        lab.distribution("app", files={"app.py": "import lib"})
        [finding] = lab.findings("imports")
        assert finding.startswith("lib: lib.py: importing app, lib fails: ModuleNotFoundError")

    def test_what_needs_the_driver_is_not_checked(self, lab):
        lab.distribution("app", files={"app.py": "import ctypes; ctypes.CDLL('libcuda.so.1')"})
        report = lab.report("imports")
        assert (report.findings, notes(report)) == (
            [],
            ["app: `import app`, which needs a GPU or its driver"],
        )

    def test_a_file_that_only_its_owner_reads_is_found(self, lab):
        lab.distribution("app", files={"app.py": ""})
        lab.write({f"{SITE}/app.py": ""}, 0o600)
        assert lab.findings("imports") == ["app: app.py: other users cannot read it"]


class TestNames:
    @pytest.fixture
    def names(self, lab):
        def names(source):
            lib = "import enum\nclass Kind(enum.Enum):\n  a = 1\nthing = object()\n"
            lib += "if not thing: from x import with_x"
            files = {
                "lib/__init__.py": lib,
                "lib/sub.py": "x = 1",
                "lib/dies.py": "import os; os.abort()",
            }
            lab.distribution("lib", files=files, requires=["pip", "setuptools", "wheel"])
            lab.distribution("app", files={"app/__init__.py": "", "app/deep.py": source})
            return lab.findings("names", packages=["App"])

        return names

    def test_names_in_functions_enums_and_modules_are_followed(self, names):
        found = names(
            "import lib\nfrom lib import Kind as K\n"
            "def f():\n  from lib import gone\n  import lib.dies, lib.no_module\n"
            "  return K.a.value, K.b, lib.sub.x, lib.sub.y, lib.thing.anything\n"
        )
        assert sorted(finding.partition(": line ")[2] for finding in found) == [
            "4: lib.gone does not exist in lib 1",
            "5: lib.no_module does not exist in lib 1",
            "6: lib.Kind.b does not exist in lib 1",
            "6: lib.sub.y does not exist in lib 1",
        ]

    def test_an_absent_part_of_a_namespace_is_no_fault(self, lab, names):
        lab.distribution("cloud", files={"space/cloud/__init__.py": ""})
        assert names("from space import other\nimport space.more") == []
        assert len(names("from space.cloud import other")) == 1

    def test_an_optional_back_end_is_no_fault(self, names):
        assert names("def f():\n  from lib import with_x") == []
        assert names("import lib\ndef f():\n  import sglang\n  lib.only_with_it") == []
        assert names("import lib\ndef f():\n  import lib_npu\ndef g():\n  lib.npu") == []
        assert len(names("import lib\ndef f():\n  import sglang\ndef g():\n  lib.gone")) == 1


def test_budgets_hold_for_size_and_layers(lab):
    assert lab.findings("budget", max_size_gb=2, max_layers=2) == []
    assert lab.findings("budget", max_size_gb=1.5, max_layers=1) == [
        "(the image): layers: there are 2, and the budget is 1",
        "(the image): size: it is 2.00 GB, and the budget is 1.5 GB",
    ]


def test_pruning_must_leave_each_architecture_its_kernels(lab):
    lab.distribution(
        "blas", files={"k/a_gfx942.co": "", "k/b_gfx90a.hpp": ""}, built=["k/a_gfx950.co"]
    )
    assert lab.findings("gpu-code", architectures=["gfx942"]) == []
    assert lab.findings("gpu-code", architectures=["gfx950"]) == [
        "blas: k: its kernels for gfx950 were deleted"
    ]
    assert lab.findings("gpu-code", architectures=["gfx90a"]) == [
        "blas: k: it has no kernels for gfx90a; it came with gfx942, gfx950"
    ]


def test_credentials_and_host_paths_are_found_and_never_shown(lab):
    lab.env |= {
        "PIP_INDEX_URL": "https://me:hunter22@index.example/",
        "TOKENIZERS_PARALLELISM": "false",
    }
    lab.write(
        {
            "/root/.netrc": "machine m password hunter22",
            "/etc/pip.conf": "index-url = https://index.example",
        }
    )
    lab.write({f"{SITE}/dev.pth": "/home/dev/verl", "/opt/lib.so": "\0/ci/job/a.c\0"})
    report = lab.report("leaks", host_paths=["/ci/job"])
    assert {finding.file for finding in report.findings} == {
        "the variable PIP_INDEX_URL",
        "/root/.netrc",
        f"{SITE}/dev.pth",
        "/opt/lib.so",
    }
    assert "hunter22" not in "".join(report.lines())


def test_a_waiver_covers_only_what_it_matches_and_must_match_something(lab):
    def waiver(match):
        return {"check": "budget", "package": "*", "match": match, "reason": "A reason."}

    waivers = [waiver("size: "), waiver("typo"), waiver("absent") | {"optional": True}]
    report = lab.report("budget", max_size_gb=1, max_layers=1, waivers=waivers)
    assert [finding.file for finding, _ in report.waived] == ["size"]
    assert [finding.cause for finding in report.findings] == [
        "there are 2, and the budget is 1",
        "the waiver of 'typo' matches nothing",
    ]
