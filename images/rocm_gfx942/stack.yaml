format: 1
include: [../shared/verl_waivers.yaml]
include_if_locked: [cluster_tools.yaml, rdma_and_ssh.yaml]
description: verl 0.9.1 with Debian's ROCm 7.2 for gfx942 (MI300)
notice: >-
  torch in this image is CPU-only; --config=upstream gives AMD's ROCm torch.
vendor: rocm
architectures: [gfx942]

# Only sid with experimental has a consistent ROCm with gfx942.
apt:
  suites: [sid, experimental]
debs:
  - hipcc/experimental
  - libamdhip64-dev/experimental
  - libhipblas-common-dev/experimental
  - libhipblas-dev/experimental
  - libhipblaslt-dev/experimental
  - libhipcub-dev/experimental
  - libhipfft0/experimental  # For CuPy.
  - libhiprand-dev/experimental
  - libhipsparse4/experimental  # For CuPy.
  - libhsa-runtime-dev/experimental
  - libmiopen-dev/experimental
  - librccl-dev/experimental
  - librocblas-dev/experimental
  - librocfft0/experimental
  - librocprim-dev/experimental
  - amd-smi
  - curl
  - g++
  - git
  - make
  - procps

# PyPI's torch brings CUDA with it, and its torchvision does not load beside a CPU torch.
conda:
  - pytorch=2.13.0=cpu_generic*
  - torchvision=0.28.0=cpu*
  - numpy<2.4  # For mistral-common.
  - packaging<26  # For tensordict.
  - setuptools<81  # For vLLM.

native: [aiter, flash_attention, mbridge, qwen_vl_utils, verl, verl_cpu_sft, vllm]
native_if_locked: [smollm2, verl_check, verl_cpu_grpo]
wheels:
  - cupy-rocm-7-0==14.0.1  # 14.2 needs roctracer, which Debian lacks.
  - flash-linear-attention==0.5.2  # 0.6 lacks functions that verl's Qwen3.5 calls.
  - mathruler
  - megatron-bridge==0.5.0
  - megatron-core==0.18.0
  - transformers==5.9.0
  - triton==3.5.1
  - xgrammar
  # What verl's trainers and tests import but its base requirements leave out.
  - nvtx
  - pytest
  - pytest-asyncio
  - pytest-rerunfailures
  - TransferQueue>=0.1.10

# It asks for CUDA-only packages such as flashinfer.
without_requirements: [megatron-bridge]

env:
  ROCM_HOME: /usr
  PYTORCH_ROCM_ARCH: ${ARCHITECTURES}
  MIOPEN_DEBUG_CONV_DIRECT: "0"
workdir: /workspace/verl

links:
  ${SITE_PACKAGES}/amdsmi: /usr/share/amd_smi/amdsmi

# Named folders only: elsewhere `gfx` is also in the names of files that every GPU needs.
prune:
  - package: librocblas5
    other_architectures_in: [/usr/lib/x86_64-linux-gnu/rocblas/*/library]
  - package: libhipblaslt1
    other_architectures_in: [/usr/lib/x86_64-linux-gnu/hipblaslt/library]
  - package: libmiopen-tests-data
    other_architectures_in: [/usr/share/miopen/db]
  - package: amd-aiter
    other_architectures_in: ["${SITE_PACKAGES}/aiter_meta/hsa"]
  - package: triton  # NVIDIA's assembler and profiler.
    paths:
      - ${SITE_PACKAGES}/triton/backends/nvidia/bin
      - ${SITE_PACKAGES}/triton/backends/nvidia/lib/cupti

layers:
  llvm: ["*clang*", "*llvm*", "lld-*"]
  patched: [mbridge, qwen-vl-utils, verl-check, verl-cpu-*]

audit:
  max_size_gb: 4
  waivers:
    - check: gpu-code
      package: libhipblaslt1
      match: no kernels for gfx942
      reason: Debian builds hipBLASLt for other GPUs only. --config=upstream has AMD's.
    - check: one-stack
      package: torch
      match: built for cpu
      reason: No default registry has a ROCm torch. --config=upstream has AMD's.
    - check: one-stack
      package: megatron-bridge
      match: it requires
      reason: &bridge It is installed as in verl's Dockerfile, and needs a TransformerEngine for ROCm.
    - check: imports
      package: megatron-bridge
      match: No module named 'modelopt'
      reason: *bridge
    - check: names
      package: vllm
      match: does not exist in amd-aiter
      reason: &old_aiter AMD's only sdist of aiter is older than this vLLM, which has no kernels here anyway.
    - check: names
      package: flash-linear-attention
      match: [/triton_ascend/, delta_rule/parallel.py]
      reason: One is for Ascend NPUs, and none of its layers uses the other.
    - check: calls
      package: vllm
      match: of amd-aiter
      reason: *old_aiter
    - check: calls
      package: flash-linear-attention
      match: [fla/layers/mom.py, fla/layers/rodimus.py]
      reason: These layers are broken as published, and verl uses neither.
