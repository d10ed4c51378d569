format: 1
description: verl at 4cda6af on CPU torch, for its CPU tests
notice: This project has never built this image; see docs/upstream-cuda.md.
vendor: cpu

apt:
  suites: [trixie]
debs:
  - g++
  - git
  - procps  # Ray looks for its processes with ps and pgrep.

# The versions of torch, transformers and Ray follow images/trtllm.
conda:
  - pytorch=2.10.0=cpu_generic*
  - torchvision=0.25.0=cpu*
  - fsspec<=2026.2.0  # For datasets.
  - numpy<2  # For verl.
  - packaging<26  # For tensordict.

native: [verl/ci_git]
native_if_locked: [verl_check]
wheels:
  - ray[default]==2.54.1
  - transformers==4.57.1
  # What verl's tests import but its base requirements leave out.
  - fastapi
  - mathruler
  - nvtx
  - pytest
  - pytest-asyncio
  - pytest-rerunfailures
  - qwen-vl-utils
  - uvicorn
# Releases of that commit's time. Left free, datasets falls back to 2.14 to suit conda's fsspec.
constraints:
  - datasets>=4,<5
  - peft<0.19
  - tensordict==0.10.0

workdir: /workspace/verl
