"""Published packages that lack a library or a tool in a bare root, and have it in a fuller one."""

import os
from pathlib import Path

import pytest

from support.lab import LAYOUT, SITE, Lab, downloaded, locked_root
from verlforge.core.lockfile import read_lock
from verlforge.sandbox.trees import package_trees


@pytest.fixture(scope="module")
def lab_with(shared_store):
    def lab_with(root, *names):
        files = [f for f in read_lock(Path(os.environ["LOCK"])).files("image") if f.name in names]
        assert len(files) == len(names)
        wheels = dict(zip(downloaded(shared_store, files), (f.sha256 for f in files), strict=True))
        system = locked_root(shared_store, os.environ[root], "image", "deb", "conda")
        return Lab(shared_store, [*system, *package_trees(shared_store, wheels, LAYOUT)])

    return lab_with


@pytest.mark.parametrize(
    ("package", "check", "cause", "deb"),
    [
        ("pyzbar", "libraries", "opens libzbar", "libzbar0"),
        ("nvidia-nccl-cu12", "libraries", "opens libibverbs.so.1", "ibverbs-providers"),
        ("pdf2image", "tools", "needs pdfinfo", "poppler-utils"),
        ("triton", "tools", "the PATH has no gcc or clang", "gcc"),
    ],
)
def test_a_missing_deb_is_named(lab_with, package, check, cause, deb):
    [finding] = lab_with("BARE_LOCK", package).report(check).findings
    assert finding.package == package and cause in finding.cause and deb in finding.fix
    repaired = lab_with("LOCK", package).report(check)
    assert (repaired.findings, repaired.warnings) == ([], [])


def test_flashinfer_needs_ninja_on_the_path(lab_with):
    lab = lab_with("LOCK", "flashinfer-python", "ninja")
    # Only its presence is checked, and the real one is large.
    lab.write({"/usr/local/cuda/bin/nvcc": ""}, 0o755)
    assert lab.findings("tools") == []
    lab.write({"/usr/bin/python3": '#!/bin/sh\nexec /opt/conda/bin/python3 "$@"'}, 0o755)
    lab.env["PATH"] = "/usr/bin"
    [finding] = lab.report("tools").findings
    assert finding.package == "flashinfer-python" and "with ninja" in finding.cause
    assert finding.fix == "add /opt/conda/bin to the image's PATH."


def test_megatrons_helper_must_be_built_before_the_root_is_read_only(lab_with):
    """nemo-automodel has Megatron's Makefile, and neither the helper nor its source."""
    lab = lab_with("LOCK", "megatron-core", "nemo-automodel")
    report = lab.report("tools")
    [finding] = report.findings
    assert finding.package == "nemo-automodel" and "runs `make` in" in finding.cause
    assert [each.package for each in report.warnings] == ["megatron-core"]
    folder = "nemo_automodel/components/datasets/llm/megatron"
    lab.shell(
        f"mkdir -p {folder}; cp {SITE}/megatron/core/datasets/helpers.cpp {folder}\n"
        f"cp {SITE}/megatron/core/datasets/helpers_cpp.*.so {folder}"
    )
    assert lab.findings("tools") == []


def test_numba_does_without_tbb_and_openmp(lab_with):
    report = lab_with("BARE_LOCK", "numba").report("linking", "libraries")
    assert (report.findings, report.warnings) == ([], [])
    [tbb] = [note.text for note in report.notes if note.optional and "tbbpool" in note.text]
    assert tbb.endswith("which needs libtbb.so.12")
