# vLLM's own ROCm wheels, on the Ubuntu and ROCm that they were built on. See docs/mi300.md.
format: 1
include: [../shared/cluster_tools.yaml]
description: verl 0.9.1 with ROCm 7.2.3 and vLLM's prebuilt ROCm wheels, for gfx942 (MI300)
notice: This project has never built this image from its real sources; see docs/mi300.md.
vendor: rocm
architectures: [gfx942]

apt:
  distribution: ubuntu
  suites: [jammy, jammy-updates, jammy-security]
  components: [main, universe]
  # Above Ubuntu's 500, because it has older packages of the same names, such as rocminfo.
  repositories:
    rocm:
      url: https://repo.radeon.com/rocm/apt/7.2.3
      suite: jammy
      key: https://repo.radeon.com/rocm/rocm.gpg.key
      priority: 600
    graphics:  # AMD's libdrm.
      url: https://repo.radeon.com/graphics/7.2.3/ubuntu
      suite: jammy
      key: https://repo.radeon.com/rocm/rocm.gpg.key
      priority: 600
debs:
  # The wheels bundle none of the libraries that they link to.
  - hip-runtime-amd
  - hipblas
  - hipblaslt
  - hipfft
  - hiprand
  - hipsolver
  - hipsparse
  - hipsparselt
  - miopen-hip
  - rccl
  - rocblas
  - rocprofiler-sdk
  - rocsolver
  - roctracer
  - libgomp1
  - libjpeg-turbo8
  - libopenmpi3
  - libpng16-16
  # aiter and triton compile at run time, and torch's headers include those of ROCm.
  - g++
  - hip-dev
  - hipblas-dev
  - hipblaslt-dev
  - hipcc
  - hipcub-dev
  - hipsolver-dev
  - hipsparse-dev
  - make
  - rocm-device-libs
  - rocthrust-dev
  # verl runs rocm-smi, aiter runs rocminfo, and Ray runs ps and pgrep.
  - procps
  - rocm-smi-lib
  - rocminfo
  - amd-smi-lib
  - curl
  - git

conda:
  - packaging<26  # For tensordict.
  - setuptools>=77.0.3,<80  # For vLLM.

indexes:
  vllm:
    url: https://wheels.vllm.ai/rocm/0.24.0/rocm723
    packages:
      - amd-aiter
      - amdsmi
      - flash-attn
      - torch
      - torchaudio
      - torchvision
      - triton
      - triton-kernels
      - vllm
      # This index has none of these, so no package that requires one can be locked.
      - cuda-*
      - nvidia-*

native: [qwen_vl_utils, smollm2, verl, verl_check, verl_cpu_grpo, verl_cpu_sft]
wheels:
  - vllm==0.24.0+rocm723  # It requires the exact builds of the index's other wheels.
  - transformers==5.9.0
  # What verl's trainers import but its base requirements leave out.
  - mathruler
  - nvtx
  - TransferQueue>=0.1.10
constraints:
  # aiter's modules share types, whether prebuilt or compiled at run time, and 3.1 changes their ABI.
  - pybind11>=3.0.1,<3.1
exclude:
  - tilelang  # As in verl's own ROCm image.
  - torchaudio  # It is two releases older than torch, and transformers imports it if it is there.

env:
  ROCM_HOME: /opt/rocm
  ROCM_PATH: /opt/rocm
  LD_LIBRARY_PATH: /opt/rocm/lib
  PATH: /opt/rocm/bin:${PATH}
  PYTORCH_ROCM_ARCH: ${ARCHITECTURES}
  # As in vLLM's own image. RCCL needs the first.
  HSA_NO_SCRATCH_RECLAIM: "1"
  HIP_FORCE_DEV_KERNARG: "1"
workdir: /workspace/verl

# The debs' files are in /opt/rocm-VERSION; /opt/rocm is a link that their scripts make.
prune:
  - package: rocblas
    other_architectures_in: [/opt/rocm-*/lib/rocblas/library]
  - package: hip*lt  # hipBLASLt and hipSPARSELt.
    other_architectures_in: [/opt/rocm-*/lib/hip*lt/library]
  - package: miopen-hip
    other_architectures_in: [/opt/rocm-*/share/miopen/db]
  - package: amd-aiter
    other_architectures_in: ["${SITE_PACKAGES}/aiter_meta/hsa"]

# Standing alone, the heavy packages could pass the limit of 40 layers.
layers:
  blas: ["rocblas*", "hipblas*"]
  solvers: ["rocsolver*", "hipsolver*", "hipsparse*"]
  rocm: ["roc*", "hip*"]
  commands: [qwen-vl-utils, verl-check, verl-cpu-*]
