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
