"""//images:rocm_gfx942 compiles for gfx942 with no GPU."""

import os
import re

import pytest

from support.images import ImageShell

LLVM = "/usr/lib/llvm-22/bin"
SITE = "/opt/conda/lib/python3.12/site-packages"
# Prints the ELF header of each GPU code object inside the host files given.
CODE_OBJECTS = f"""
code_objects() {{
  for file; do
    rm -rf /tmp/x && mkdir /tmp/x && cp "$file" /tmp/x/file
    {LLVM}/llvm-objdump --offloading /tmp/x/file > /dev/null
    {LLVM}/llvm-readelf --file-header /tmp/x/*amdgcn*
  done
}}
"""


@pytest.fixture(scope="module")
def shell(shared_store):
    return ImageShell(os.environ["IMAGE"], shared_store)


def architectures(elf_headers):
    return re.findall(r"Flags:.*?(gfx\w+)", elf_headers)


def test_hipcc_compiles_a_gfx942_kernel(shell):
    headers = shell(f"""{CODE_OBJECTS}
        printf '#include <hip/hip_runtime.h>\\n__global__ void k(int *p) {{ *p = 1; }}' > k.hip
        hipcc --offload-arch=$PYTORCH_ROCM_ARCH -fPIC -shared k.hip -o k.so
        code_objects k.so""")
    assert architectures(headers) == ["gfx942"]


def test_triton_compiles_a_gfx942_kernel(shell):
    headers = shell.python(f"""
import os, pathlib, subprocess
os.environ["HOME"] = "/tmp"
import triton, triton.language as tl
from triton.backends.compiler import GPUTarget

@triton.jit
def kernel(p):
    tl.store(p + tl.arange(0, 64), 1.0)

source = triton.compiler.ASTSource(kernel, signature={{"p": "*fp32"}})
compiled = triton.compile(source, target=GPUTarget("hip", "gfx942", 64))
pathlib.Path("k.hsaco").write_bytes(compiled.asm["hsaco"])
subprocess.run(["{LLVM}/llvm-readelf", "--file-header", "k.hsaco"], check=True)
""")
    assert architectures(headers) == ["gfx942"]


def test_aiters_prebuilt_modules_hold_gfx942_code(shell):
    headers = shell(f"{CODE_OBJECTS}\ncode_objects {SITE}/aiter_meta/csrc/cpp_itfs/prebuilt/*.so")
    assert architectures(headers) == ["gfx942"] * 5


def test_aiter_uses_prebuilt_modules_and_compiles_others_in_a_writable_place(shell):
    built = shell.python("""
import glob, aiter
from csrc.cpp_itfs.sampling.top_k_renorm_probs import compile
for vocabulary in (152064, 1000):
    assert callable(compile(vocabulary))
    print(len(glob.glob("/tmp/aiter/**/*.so", recursive=True)))
""")
    assert built.split() == ["0", "1"]


def test_kernels_of_other_architectures_are_pruned(shell):
    names = shell("ls /usr/lib/x86_64-linux-gnu/rocblas/*/library /usr/share/miopen/db")
    assert set(re.findall(r"gfx\w{3}", names)) == {"gfx942"}
    assert shell(f"ls {SITE}/aiter_meta/hsa | grep gfx") == "gfx942"
    assert shell(f"find {SITE}/aiter_meta -name 'flatmm_*_gfx9_*.inc'")


def test_rocms_libraries_load(shell):
    names = ["amdhip64", "rocblas", "hipblaslt", "MIOpen", "rccl"]
    load = f"import ctypes; print(len([ctypes.CDLL(f'lib{{n}}.so') for n in {names}]))"
    assert shell.python(load).splitlines()[-1] == "5"


def test_the_references_packages_import(shell):
    last_line = shell.python("""
import aiter, amdsmi, cupy, fla, flash_attn, mathruler.grader, mbridge, megatron.core
import qwen_vl_utils, torch, transformers, triton, verl, xgrammar
from vllm import LLM
print(flash_attn.flash_attn_interface.flash_attn_gpu.__name__, torch.version.hip)
""").splitlines()[-1]
    assert last_line == "flash_attn.flash_attn_triton_amd.interface_fa None"


def test_megatron_bridge_is_installed_but_lacks_what_the_docs_say(shell):
    assert "Version: 0.5.0" in shell("pip show megatron-bridge")
    assert "No module named 'modelopt'" in shell("python -c 'import megatron.bridge' 2>&1 || true")


def test_nothing_of_nvidias_and_no_tilelang(shell):
    names = shell("pip list --format=freeze").lower().splitlines()
    assert [name for name in names if name.startswith(("nvidia", "cuda", "tilelang"))] == []


def test_the_label_says_that_torch_is_cpu_only(shell):
    notice = shell.image.settings()["Labels"]["verlforge.notice"]
    assert "CPU-only" in notice and "--config=upstream" in notice
