# verl's Dockerfile.rocm. docs/upstream-rocm.md maps one to the other.
format: 1
description: verl with AMD's ROCm 7.0.2 and torch, flash-attention, TransformerEngine, vLLM and aiter
notice: This project has never built this image; see docs/upstream-rocm.md.
vendor: rocm
architectures: [gfx942, gfx950]
include_if_locked: [../shared/cluster_tools.yaml]

apt:
  distribution: ubuntu
  suites: [jammy, jammy-updates, jammy-security]
  components: [main, universe]
  # Above Ubuntu's 500, because it has older packages of the same names, such as rocminfo.
  repositories:
    rocm:
      url: https://repo.radeon.com/rocm/apt/7.0.2
      suite: jammy
      components: [main]
      key: https://repo.radeon.com/rocm/rocm.gpg.key
      priority: 600
    amdgpu:
      url: https://repo.radeon.com/amdgpu/7.0.2/ubuntu
      suite: jammy
      components: [main]
      key: https://repo.radeon.com/rocm/rocm.gpg.key
      priority: 600
debs:
  - rocm
  - ccache
  - curl
  - dialog
  - gfortran
  - git
  - rsync
  - sqlite3
  - vim
  - wget
  # Named because apt installs no Recommends here. aiter, apex and triton compile at run time.
  - g++
  - hipblas-dev
  - hipblaslt-dev
  - hipcub-dev
  - hiprand-dev
  - hipsolver-dev
  - hipsparse-dev
  - make
  - miopen-hip-dev
  - rccl-dev
  - rocblas-dev
  - rocthrust-dev
  - procps  # Ray looks for its processes with ps and pgrep.

conda:
  - packaging<26  # For tensordict.
  - setuptools>=77.0.3,<80  # For vLLM.

native:
  - aiter/rocm_git
  - amdsmi
  - flash_attention/rocm_git
  - mbridge/rocm_git
  - transformer_engine/rocm_git
  - verl/rocm_git
  - vllm/rocm_git
native_if_locked: [verl_check]
wheels:
  - apex @ https://repo.radeon.com/rocm/manylinux/rocm-rel-7.0.2/apex-1.9.0a0+rocm7.0.2.git07c3ee53-cp312-cp312-linux_x86_64.whl
  - torch @ https://repo.radeon.com/rocm/manylinux/rocm-rel-7.0.2/torch-2.9.1.dev20251204+rocm7.0.2.lw.git351ff442-cp312-cp312-linux_x86_64.whl
  - torchaudio @ https://repo.radeon.com/rocm/manylinux/rocm-rel-7.0.2/torchaudio-2.9.0+rocm7.0.2.gite3c6ee2b-cp312-cp312-linux_x86_64.whl
  - torchvision @ https://repo.radeon.com/rocm/manylinux/rocm-rel-7.0.2/torchvision-0.24.0+rocm7.0.2.gitb919bd0c-cp312-cp312-linux_x86_64.whl
  - triton @ https://repo.radeon.com/rocm/manylinux/rocm-rel-7.0.2/triton-3.5.1+rocm7.0.2.gita272dfa8-cp312-cp312-linux_x86_64.whl
  - cmake==3.26.4
  - cupy-rocm-7-0
  - einops
  - flash-linear-attention==0.5.2  # 0.6 lacks functions that verl's Qwen3.5 calls.
  - mathruler
  - megatron-bridge==0.5.0
  - megatron-core==0.18.0
  - ninja
  - numpy
  - psutil
  - pybind11
  - qwen-vl-utils
  - setuptools-scm
  - transformers==5.9.0
  - wheel
  # What verl's trainers import but its base requirements leave out.
  - nvtx
  - TransferQueue>=0.1.10
constraints:
  - fastapi<0.137  # Later ones changed the routes that this vLLM's server inspects.
  # aiter's modules share types, whether built here or at run time, and 3.1 changes their ABI.
  - pybind11>=3.0.1,<3.1
overrides: [xgrammar==0.1.32]
exclude: [tilelang]
# It asks for CUDA-only packages such as flashinfer.
without_requirements: [megatron-bridge]

env:
  DEBIAN_FRONTEND: noninteractive
  CCACHE_DIR: /root/.cache/ccache
  CCACHE_MAXSIZE: 50G
  CMAKE_C_COMPILER_LAUNCHER: ccache
  CMAKE_CXX_COMPILER_LAUNCHER: ccache
  CMAKE_HIP_COMPILER_LAUNCHER: ccache
  ROCM_HOME: /opt/rocm
  CPLUS_INCLUDE_PATH: /opt/rocm/include
  LD_LIBRARY_PATH: /opt/rocm/lib
  PATH: /opt/rocm/bin:/opt/rocm/llvm/bin:${PATH}
  PYTORCH_ROCM_ARCH: ${ARCHITECTURES}
  MIOPEN_DEBUG_CONV_DIRECT: "0"
workdir: /workspace/verl

links:
  /usr/lib/libamdhip64.so: /opt/rocm/lib/libamdhip64.so

# The debs' files are in /opt/rocm-7.0.2; /opt/rocm is a link that their scripts make.
prune:
  - package: rocblas
    other_architectures_in: [/opt/rocm-7.0.2/lib/rocblas/library]
  - package: hip*lt  # hipBLASLt and hipSPARSELt.
    other_architectures_in: [/opt/rocm-7.0.2/lib/hip*lt/library]
  - package: miopen-hip*
    other_architectures_in: [/opt/rocm-7.0.2/share/miopen/db]
  - package: amd-aiter
    other_architectures_in: ["${SITE_PACKAGES}/aiter_meta/hsa"]

# Standing alone, the heavy packages would pass the limit of 40 layers.
layers:
  llvm: [rocm-llvm, comgr]
  blas: ["rocblas*", "hipblas*"]
  solvers: ["rocsolver*", "rocsparse*", "hipsolver*", "hipsparse*"]
  rocm: ["roc*", "hip*"]
  amd: [apex, torchaudio, torchvision, triton]
  bridges: [amdsmi, mbridge, verl-check]
