# verl's Dockerfile.rocm for ROCm 7.14. docs/upstream-primus.md maps one to the other.
format: 1
description: verl with vLLM and SGLang on AMD's Primus image, which has ROCm 7.14 and torch 2.12
notice: This project has never built this image; see docs/upstream-primus.md.
vendor: rocm
architectures: [gfx942, gfx950]

base:
  image: rocm/primus:v26.4
  python: /opt/venv/bin/python
apt:
  distribution: ubuntu
  suites: [noble, noble-updates, noble-security]
  components: [main, universe]
debs: [vim]

native:
  - mbridge/primus_git
  - sgl_kernel/primus_git
  - sglang/primus_git
  - torch_memory_saver/primus
  - verl/primus_git
  - verl_check
  - vllm/primus_git
wheels:
  - accelerate==1.14.0
  - cupy-rocm-7-0==14.1.1
  - datasets==5.0.0
  - flash-linear-attention==0.5.1
  - mathruler==0.1.0
  - mcore-bridge==1.5.2
  - megatron-core==0.18.0
  - nvtx  # verl's trainers import it.
  - qwen-vl-utils==0.0.14
  - TransferQueue==0.1.8
constraints:
  - fastapi<0.137  # Later ones changed the routes that this vLLM's server inspects.
  - setuptools<80  # vLLM's limit, under which the Dockerfile builds the later packages too.
  # The Dockerfile leaves these free. Users of verl's own image report these versions.
  - ray==2.56.1
  - transformers==5.12.1
overrides: [xgrammar==0.1.32]
exclude: [tilelang]
run:
  # `exclude` does not reach the base's own copy.
  - /opt/venv/bin/python -m pip uninstall -y tilelang

# The base already sets ROCM_PATH, the HIP_* variables and the compilers' search paths.
env:
  VIRTUAL_ENV: ${PYTHON_PREFIX}
  # With the base's order, a process can load two copies of LLVM, and then it aborts.
  LD_LIBRARY_PATH: ${SITE_PACKAGES}/_rocm_sdk_core/lib:${SITE_PACKAGES}/_rocm_sdk_core/lib/rocm_sysdeps/lib:${LD_LIBRARY_PATH}
  GPU_ARCHS: ${ARCHITECTURES}
  PYTORCH_ROCM_ARCH: ${ARCHITECTURES}
  HSA_ENABLE_IPC_MODE_LEGACY: "1"
  MIOPEN_DEBUG_FORCE_IMMED_MODE_FALLBACK: "1"
  NCCL_DEBUG: ERROR
  NVTE_FLASH_ATTN: "1"
  NVTE_FUSED_ATTN: "0"
  NVTE_USE_GROUPED_GEMM_TRITON: "1"
  PYTORCH_ALLOC_CONF: expandable_segments:True
  ROCPROFILER_LOG_LEVEL: fatal
  ROCPROFILER_REGISTER_ENABLED: "0"
workdir: /workspace
cmd: [/usr/bin/bash]

links:
  ${SITE_PACKAGES}/amdsmi: _rocm_sdk_core/share/amd_smi/amdsmi
