format: 1
description: verl at 4cda6af on TensorRT-LLM 1.3.0rc4, with DeepEP, gdrcopy and Megatron Core
notice: This project has never built this image; see docs/upstream-cuda.md.
vendor: cuda
architectures: [sm_90, sm_100, sm_120]

base:
  image: nvcr.io/nvidia/tensorrt-llm/release:1.3.0rc4
  python: /usr/bin/python3
apt:
  distribution: ubuntu
  suites: [noble, noble-updates, noble-security]
  components: [main, universe]

native: [deepep/trtllm, gdrcopy, mbridge/trtllm, verl/ci_git]
native_if_locked: [verl_check]
wheels:
  - cachetools
  - liger-kernel
  - matplotlib
  - megatron-core==0.15.0
  - nvidia-nvshmem-cu13==3.3.20
  - nvtx
  - pytest
  - pytest-asyncio
  - ray[default]==2.54.1
  - trl==0.27.0
# Their requirements could replace packages that TensorRT-LLM pins.
without_requirements: [megatron-core, trl]
constraints:
  - tensordict==0.10.0  # Left free, it falls back to 0.8 to suit a new packaging.
  # TensorRT-LLM's own pins of what verl also needs.
  - datasets==3.1.0
  - numpy<2
  - transformers==4.57.1

env:
  NVSHMEM_DIR: ${SITE_PACKAGES}/nvidia/nvshmem
  PATH: ${NVSHMEM_DIR}/bin:${PATH}
  LD_LIBRARY_PATH: ${NVSHMEM_DIR}/lib:${LD_LIBRARY_PATH}
  # FlashInfer would go by the base's list instead of asking the GPU, and can then refuse to run.
  TORCH_CUDA_ARCH_LIST: ""
workdir: /workspace/verl

links:
  ${SITE_PACKAGES}/nvidia/nvshmem/lib/libnvshmem_host.so: libnvshmem_host.so.3
