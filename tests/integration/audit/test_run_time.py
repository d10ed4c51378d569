"""Optional extensions, and the libraries and tools that are needed at run time, in a real root."""

import os

import pytest

from support.lab import SITE, Lab, locked_root

SUFFIX = ".cpython-312-x86_64-linux-gnu.so"
LARGE = {f"app/part{number}.py": "" for number in range(50)}


@pytest.fixture(scope="module")
def trees(shared_store):
    return locked_root(shared_store, os.environ["LOCK"], "build:verl", "deb", "conda")


@pytest.fixture
def lab(shared_store, trees):
    return Lab(shared_store, trees)


def library(path, source="", options=""):
    return (
        f"mkdir -p $(dirname {path}); echo '{source}' | cc -shared -fPIC -x c - -x none "
        f"-Wl,-soname,{path.rpartition('/')[2]},--no-as-needed -o {path} {options}\n"
    )


def counts(report):
    """The numbers of findings, of warnings and of the app's optional parts."""
    optional = [note for note in report.notes if note.optional and note.package == "app"]
    return len(report.findings), len(report.warnings), len(optional)


class TestOptionalExtensions:
    TRY = "try: from . import fast as pool\nexcept ImportError: "

    @pytest.mark.parametrize(
        ("source", "needs", "expected"),
        [
            (TRY + "from . import plain as pool", "libx.so", (0, 0, 1)),
            (TRY + "pool = None", "libx.so", (0, 1, 0)),
            (TRY + "raise ImportError('broken')", "libx.so", (1, 0, 0)),
            (TRY + "pass\ndef f(): import app.fast", "libx.so", (1, 0, 0)),
            (TRY + "pool = None", "libcudart.so.12", (1, 0, 0)),
        ],
    )
    def test_only_what_the_package_does_without_is_excused(self, lab, source, needs, expected):
        built = [f"app/fast{SUFFIX}", f"app/plain{SUFFIX}"]
        lab.distribution("app", files={"app/__init__.py": source}, built=built)
        lab.shell(
            library(f"/tmp/{needs}") + library(built[0], "", f"/tmp/{needs}") + library(built[1])
        )
        assert counts(lab.report("linking")) == expected


class TestLibraries:
    def test_a_library_that_a_requirement_opens_must_be_where_the_loader_looks(self, lab):
        lab.distribution("app", requires=["lib"])
        lab.distribution("lib", files={"lib.py": "def f(): ctypes.CDLL('libnuma.so.9')"})
        [finding] = lab.report("libraries").findings
        assert (finding.package, finding.file) == ("lib", f"{SITE}/lib.py")
        assert finding.cause.startswith("line 1 opens libnuma.so.9, which fails: ")
        assert finding.fix == "install Debian's libnuma1."
        lab.shell(library("far/libnuma.so.9"))
        assert f"add {SITE}/far to /etc/ld.so.conf.d" in lab.report("libraries").findings[0].fix
        lab.env["LD_LIBRARY_PATH"] = f"{SITE}/far"
        assert counts(lab.report("libraries")) == (0, 0, 0)

    def test_each_way_to_open_one_is_seen_and_guarded_ones_are_not(self, lab):
        lines = [
            "from ctypes import cdll, CDLL, util",
            "def a(): cdll.LoadLibrary(util.find_library('gone-a'))",
            "def b(): ffi.dlopen('libgone-b.so.1')",
            "def c():\n  path = util.find_library('gone-c')\n  if not path: raise OSError",
            "def d():\n  path = util.find_library('gone-d')\n  if path: CDLL(path)",
            "def e():\n  try: CDLL('libgone-e.so')\n  except OSError: pass",
            "def f(): CDLL('libcuda.so.1'), CDLL('gone.dll'), CDLL(util.find_library('AppKit'))",
            "def g(): CDLL(util.find_library('gone-g') or 'libz.so.1'), CDLL(None)",
        ]
        lab.distribution("app", files={"app.py": "\n".join(lines)})
        report = lab.report("libraries")
        opened = [finding.cause.split()[3] for finding in report.findings]
        assert (opened, report.warnings) == (["libgone-a,", "libgone-b.so.1,", "libgone-c,"], [])

    def test_a_corner_of_a_large_package_is_a_warning(self, lab):
        lab.distribution("app", files=LARGE | {"app/corner.py": "def f(): CDLL('libgone.so')"})
        assert counts(lab.report("libraries")) == (0, 1, 0)

    def test_nccl_needs_rdma_in_an_image_for_clusters(self, lab):
        lab.distribution("nccl", files={"nccl/libnccl.so.2": "libibverbs.so.1"})
        lab.distribution("torch", requires=["nccl"])
        assert counts(lab.report("libraries")) == (0, 1, 0)
        lab.distribution("sglang", requires=["torch"])
        [finding] = lab.report("libraries").findings
        assert finding.package == "nccl" and "ibverbs-providers" in finding.fix
        lab.env["NCCL_IB_DISABLE"] = "1"
        assert counts(lab.report("libraries")) == (0, 0, 0)


class TestTools:
    def test_a_program_that_a_chosen_package_runs_must_be_on_the_path(self, lab):
        source = "def f(): subprocess.run(['ffmpeg']), subprocess.run(['sh'])"
        lab.distribution("app", files={"app.py": source})
        [finding] = lab.report("tools").findings
        assert finding.cause == "line 1 needs ffmpeg, which is not on the PATH"
        assert finding.fix == "install Debian's ffmpeg."
        lab.write({"/usr/bin/ffmpeg": ""}, 0o755)
        assert counts(lab.report("tools")) == (0, 0, 0)

    def test_in_a_large_package_only_what_its_top_level_offers_counts(self, lab):
        files = LARGE | {"app/__init__.py": "", "app/corner.py": "def f(): os.system('gone')"}
        lab.distribution("app", files=files)
        assert counts(lab.report("tools")) == (0, 0, 1)
        lab.distribution("app", files=files | {"app/__init__.py": "from .corner import f"})
        assert counts(lab.report("tools")) == (1, 0, 0)

    def test_ninja_must_be_on_the_path_and_start(self, lab):
        source = "from torch.utils.cpp_extension import load\ndef f(): load('x')"
        lab.distribution("ninja", built=["/venv/bin/ninja"])
        lab.distribution("app", files=LARGE | {"app/jit.py": source}, requires=["ninja"])
        lab.write({"/venv/bin/ninja": "#!/gone/python\n", "/usr/bin/c++": ""}, 0o755)
        lab.write({"/opt/conda/bin/ninja": "", "/usr/bin/ninja": ""})
        [finding] = lab.report("tools").findings
        assert finding.fix == "add /venv/bin to the image's PATH."
        lab.env["PATH"] += ":/venv/bin"
        [finding] = lab.report("tools").findings
        assert finding.package == "ninja" and "it does not start" in finding.cause
        lab.write({"/venv/bin/ninja": "#!/bin/sh\n"}, 0o755)
        assert counts(lab.report("tools")) == (0, 0, 0)

    def test_triton_needs_a_compiler_and_pythons_headers(self, lab):
        lab.distribution("triton", files={"triton/__init__.py": ""})
        assert counts(lab.report("tools")) == (0, 0, 0)
        lab.write({"/usr/bin/bare": '#!/bin/sh\nexec gcc "$1"'}, 0o755)
        lab.env["CC"] = "bare"
        [finding] = lab.report("tools").findings
        assert "Python.h" in finding.cause and finding.fix == "install Debian's python3.12-dev."
        lab.env["CC"] = "gone"
        assert lab.findings("tools")[0].endswith("the PATH has no gone")
        lab.distribution("torch", requires=["triton"])
        assert counts(lab.report("tools")) == (0, 1, 0)

    def test_make_must_have_nothing_to_do_in_a_packages_folder(self, lab):
        source = "def f(): subprocess.run(['make', '-C', os.path.dirname(__file__)])"
        files = LARGE | {"app/data/utils.py": source, "app/data/Makefile": "a.so:\n\ttouch a.so"}
        lab.distribution("app", files=files)
        [finding] = lab.report("tools").findings
        assert "read-only root" in finding.cause and f"make -C {SITE}/app/data" in finding.fix
        lab.shell("make -C app/data")
        assert counts(lab.report("tools")) == (0, 0, 0)
