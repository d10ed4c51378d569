"""//images:cuda_sm90 loads as far as it can with no driver, and holds sm_90 code."""

import os

import pytest

from support.images import ImageShell

SITE = "/opt/conda/lib/python3.12/site-packages"


@pytest.fixture(scope="module")
def shell(shared_store):
    return ImageShell(os.environ["IMAGE"], shared_store)


def test_the_stack_imports(shell):
    versions = shell.python("""
import torch, flash_attn, flash_attn_2_cuda, verl, vllm
import cachetools, liger_kernel, matplotlib, nvtx, pytest_asyncio, ray, trl
print(torch.version.cuda, flash_attn.__version__, vllm.__version__, verl.__version__)
""")
    assert versions.splitlines()[-1] == "13.0 2.8.3 0.24.0 0.9.1"


def test_flash_attention_holds_only_sm_90_code(shell):
    found = shell(f"grep -aoE -- '-arch sm_[0-9]+' {SITE}/flash_attn_2_cuda*.so | sort -u")
    assert found == "-arch sm_90"


def test_nvcc_builds_against_nvshmem(shell):
    source = "__global__ void k() {}\\nint main() { return 0; }"
    script = f"""
        printf '{source}' > k.cu
        nvcc -arch=sm_90 k.cu -L"$NVSHMEM_DIR/lib" -lnvshmem_host -o k
        grep -aoE -- '-arch sm_[0-9]+' k"""
    assert set(shell(script).splitlines()) == {"-arch sm_90"}


def test_transformer_engine_and_its_extension_load(shell):
    source = (
        "import transformer_engine.pytorch, transformer_engine_torch as t; print(t.DType.kBFloat16)"
    )
    assert "kBFloat16" in shell.python(source)


def test_flashinfer_compiles_and_links_a_module(shell):
    """It asks for each library that any of its modules does, as its own build files name them."""
    source = """
from flashinfer.jit.core import gen_jit_spec
from flashinfer.jit.env import FLASHINFER_CSRC_DIR as sources
files = [sources / "quantization.cu", sources / "flashinfer_quantization_binding.cu"]
libraries = ["-Wl,--no-as-needed", "-lcuda", "-lnvrtc", "-lcublas", "-lcublasLt"]
module = gen_jit_spec("trial", files, extra_ldflags=libraries)
module.build(verbose=False)
print(module.jit_library_path)
"""
    script = f"""
        export HOME=/tmp FLASHINFER_CUDA_ARCH_LIST=9.0a MAX_JOBS=2
        readelf -d "$(python -c '{source}' | tail -n 1)" | grep -oP 'NEEDED.*\\[\\K[^]]*'"""
    wanted = {"libcuda.so.1", "libnvrtc.so.13", "libcublas.so.13", "libcublasLt.so.13"}
    assert wanted <= set(shell(script).splitlines())


def test_the_stub_and_the_compatibility_libraries_are_never_loaded_by_default(shell):
    assert shell("python -c 'import ctypes; ctypes.CDLL(\"libcuda.so.1\")' 2>&1 || true").count(
        "OSError"
    )
    version = "import ctypes as c; n = c.c_int()\n"
    version += "c.CDLL('libcuda.so.1').cuDriverGetVersion(c.byref(n)); print(n.value)"
    assert shell(f'LD_LIBRARY_PATH=/usr/local/cuda/compat python -c "{version}"') == "13010"
    assert "driver>=535,driver<536" in shell.image.env()["NVIDIA_REQUIRE_CUDA"].split()
