format: 1
include_if_locked: [../shared/cluster_tools.yaml]
description: verl 0.9.1 on CPU torch
vendor: cpu

apt:
  suites: [trixie]
debs:
  - curl
  - g++
  - git
  - make
  - procps  # Ray looks for its processes with ps and pgrep.

# PyPI's torch brings CUDA with it, and its torchvision does not load beside a CPU torch.
conda:
  - pytorch=2.13.0=cpu_generic*
  - torchvision=0.28.0=cpu*
  - packaging<26  # For tensordict.

native: [qwen_vl_utils, verl, verl_cpu_sft]
native_if_locked: [smollm2, verl_check, verl_cpu_grpo]
wheels:
  - transformers==5.9.0
  # What verl's trainers and tests import but its base requirements leave out.
  - cachetools
  - fastapi
  - mathruler
  - msgspec
  - nvtx
  - pytest
  - pytest-asyncio
  - pytest-rerunfailures
  - pyzmq
  - TransferQueue>=0.1.10
  - uvicorn

workdir: /workspace/verl

layers:
  commands: [verl-check, verl-cpu-*]

audit:
  max_size_gb: 1.3
  waivers:
    - check: names
      package: transformers
      match: torchvision.io.read_video
      reason: It is a deprecated way to read videos, and not the default.
    - check: commands
      package: mathruler
      match: No module named 'fire'
      reason: Its command needs a package that it does not require. verl uses only its grader.
