"""Libraries from the real nvcc and hipcc."""

import contextlib
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.lab import SITE, Lab, locked_root
from verlforge.audit.device_code import (
    UnreadableCodeError,
    cuda_targets,
    hip_targets,
    runs_on,
    targets_in,
)

KERNEL = "echo '__attribute__((global)) void k(int *p) { *p = 1; }' > /tmp/k.cu\n"
NVCC = (
    f"{SITE}/nvidia/cu13/bin/nvcc -Xcompiler -fPIC -shared -cudart none -cudadevrt none /tmp/k.cu"
)
HIPCC = "hipcc -fPIC -shared -x hip -include hip/hip_runtime.h /tmp/k.cu"


@pytest.fixture
def compile_for(shared_store):
    def compile_for(vendor, options):
        lock = os.environ[f"{vendor.upper()}_LOCK"]
        lab = Lab(shared_store, locked_root(shared_store, lock, "build:toy"))
        lab.distribution("kernels", built=["libk.so"])
        lab.shell(f"{KERNEL}{NVCC if vendor == 'cuda' else HIPCC} {options} -o libk.so")
        return lab, targets_in(lab.top / SITE[1:] / "libk.so", vendor)

    return compile_for


@pytest.mark.parametrize(
    ("vendor", "options", "built_for", "declared"),
    [
        ("rocm", "--offload-arch=gfx90a", "gfx90a", "gfx942"),
        ("cuda", "-gencode arch=compute_80,code=sm_80", "sm_80", "sm_90"),
    ],
)
def test_a_library_for_another_gpu_is_found(compile_for, vendor, options, built_for, declared):
    lab, _ = compile_for(vendor, options)
    cause = f"kernels: libk.so: it has no code for {declared}, only for {built_for}"
    assert cause in lab.findings("gpu-code", architectures=[declared])
    assert not [f for f in lab.findings("gpu-code", architectures=[built_for]) if "libk.so" in f]


def test_a_library_with_no_kernel_is_for_no_gpu(compile_for):
    assert compile_for("cuda", "-Dglobal=used")[1] == set()


def test_code_for_xnack_alone_is_found_in_a_library_and_in_a_code_object(compile_for):
    lab, _ = compile_for("rocm", "--offload-arch=gfx942:xnack+")
    alone = "--offload-arch=gfx942:xnack+ --cuda-device-only --no-gpu-bundle-output"
    lab.shell(f"{KERNEL}mkdir k; {HIPCC} {alone} -c -o k/k.hsaco")

    def ours():
        found = lab.findings("gpu-code", architectures=["gfx942"])
        return [f for f in found if f.startswith(("kernels: ", "(no package): k: "))]

    assert ours() == [
        "(no package): k: it has no kernels for gfx942; it came with gfx942:xnack+",
        "kernels: libk.so: it has no code for gfx942, only for gfx942:xnack+",
    ]
    lab.env["HSA_XNACK"] = "1"
    assert ours() == []


@pytest.mark.parametrize("compression", ["", "--offload-compress"])
def test_hip_bundles_are_read(compile_for, compression):
    _, targets = compile_for("rocm", f"--offload-arch=gfx942:xnack+,gfx11-generic {compression}")
    assert targets == {"gfx942:xnack+", "gfx11-generic"}


@pytest.mark.parametrize(
    "compression",
    ["--no-compress", "-Xfatbin -compress-all", "-Xfatbin -compress-all --compress-mode=speed"],
)
def test_fat_binaries_are_read_with_their_ptx_and_suffixes(compile_for, compression):
    codes = {
        "80": "compute_80",
        "90a": "sm_90a",
        "100f": "sm_100f",
        "120a": "compute_120a",
        "120": "sm_120",
    }
    options = " ".join(f"-gencode arch=compute_{arch},code={code}" for arch, code in codes.items())
    assert compile_for("cuda", f"{options} {compression}")[1] == set(codes.values())


@pytest.mark.parametrize(
    ("target", "runs", "does_not"),
    [
        ("sm_80", "sm_80 sm_89", "sm_75 sm_90"),
        ("sm_90a", "sm_90 sm_90a", "sm_100"),
        ("sm_100a", "sm_100", "sm_103"),
        ("sm_100f", "sm_100 sm_103", "sm_120"),
        ("compute_80", "sm_80 sm_120", "sm_75"),
        ("compute_90a", "sm_90", "sm_100"),
        ("gfx942", "gfx942", "gfx950 sm_90"),
        ("gfx9-4-generic", "gfx942 gfx950", "gfx90a"),
        ("gfx9-generic", "gfx906", "gfx90a gfx942"),
    ],
)
def test_which_gpus_code_runs_on(target, runs, does_not):
    assert [gpu for gpu in f"{runs} {does_not}".split() if runs_on(target, gpu)] == runs.split()


PIECES = [
    b"\x50\xed\x55\xba",
    b"__CLANG_OFFLOAD_BUNDLE__",
    b"CCOB\x02\x00\x01\x00",
    b"CCOB\x03\0\0\0",
]
PIECES += [bytes(8), b"\xff" * 8, b"\x01" + bytes(7)]


@given(st.lists(st.sampled_from(PIECES) | st.binary(max_size=8), max_size=30).map(b"".join))
def test_damaged_code_never_hangs_or_crashes_the_readers(data):
    for read in (cuda_targets, hip_targets):
        with contextlib.suppress(UnreadableCodeError):
            assert all(read(data, range(len(data))))
