format: 1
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

native: [aiter, flash_attention, verl, verl_cpu_sft, vllm]
wheels:
  - cupy-rocm-7-0==14.0.1  # 14.2 needs roctracer, which Debian lacks.
  - flash-linear-attention
  - mathruler
  - mbridge==0.15.1
  - megatron-bridge==0.5.0
  - megatron-core==0.18.0
  - qwen-vl-utils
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

layers:
  llvm: ["*clang*", "*llvm*", "lld-*"]
