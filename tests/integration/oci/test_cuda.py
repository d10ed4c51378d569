"""The CUDA images load as far as they can with no driver, and hold sm_90 code."""

import os
import zipfile
from pathlib import Path

import pytest

from support.images import ImageShell
from support.lab import downloaded
from verlforge.core.lockfile import read_lock

SITE = "/opt/conda/lib/python3.12/site-packages"


@pytest.fixture(scope="module")
def shell(shared_store):
    return ImageShell(os.environ["IMAGE"], shared_store)


def test_the_stack_imports(shell):
    versions = shell.python("""
import torch, flash_attn, flash_attn_2_cuda, verl
import cachetools, cupy, fla, liger_kernel, matplotlib, nvtx, pytest_asyncio, ray, trl
print(torch.version.cuda, flash_attn.__version__, verl.__version__)
""")
    assert versions.splitlines()[-1] == "13.0 2.8.3 0.9.1"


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


def test_every_part_of_megatron_bridge_that_verl_uses_imports(shell):
    count = shell.python(r"""
import ast, os, pathlib
os.environ["HOME"] = "/tmp"
sources = [file.read_text() for file in pathlib.Path("/workspace/verl/verl").rglob("*.py")]
nodes = [n for text in sources if "megatron.bridge" in text for n in ast.walk(ast.parse(text))]
imports = [
    ast.unparse(node)
    for node in nodes
    if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("megatron.bridge")
]
for statement in imports:
    exec(statement)
print(len(imports))
""")
    assert int(count.splitlines()[-1]) > 10


def test_each_pruned_kernel_of_flashinfer_is_for_blackwell(shell, shared_store):
    locked = read_lock(Path(os.environ["LOCK"])).files("image", "wheel")
    [wheel] = downloaded(shared_store, [file for file in locked if file.name == "flashinfer-cubin"])
    kept = set(shell(f"cd {SITE} && find flashinfer_cubin -name '*.cubin'").splitlines())
    with zipfile.ZipFile(wheel) as archive:
        pruned = {name for name in archive.namelist() if name.endswith(".cubin")} - kept
        # The second byte of an ELF header's flags is the compute capability.
        capabilities = {archive.open(name).read(52)[49] for name in pruned}
    assert len(pruned) > 10_000 and capabilities == {100, 103}


def test_no_library_or_module_names_a_pruned_library(shell):
    assert shell(f"find {SITE} -name '*.alt.so*' -o -name '*.a' -size +10M") == ""
    names = r"(nvrtc|builtins)\.alt|libxgrammar\.a|(cupti|nvperf_host|mscclpp|_nccl)_static"
    search = f"grep -rlaE '{names}' {SITE} --include='*.py' --include='*.so*' || true"
    assert shell(search) == ""


@pytest.mark.parametrize("triton", ["triton", "tokenspeed_triton"])
def test_triton_compiles_for_sm_90_without_its_pruned_files(shell, triton):
    capability = shell.python(f"""
import os
os.environ["HOME"] = "/tmp"
import {triton} as triton, {triton}.language as tl
from {triton}.backends.compiler import GPUTarget

@triton.jit
def kernel(p):
    tl.store(p + tl.arange(0, 64), 1.0)

source = triton.compiler.ASTSource(kernel, signature={{"p": "*fp32"}})
header = triton.compile(source, target=GPUTarget("cuda", 90, 32)).asm["cubin"]
print(90 in header[48:50])
""")
    assert capability.splitlines()[-1] == "True"


def test_xgrammar_compiles_a_grammar_without_its_static_library(shell):
    source = "import xgrammar; print(xgrammar.Grammar.from_regex('ab+'))"
    assert "root ::=" in shell.python(source)
