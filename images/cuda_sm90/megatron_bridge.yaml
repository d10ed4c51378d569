# verl's default bridge between Hugging Face and Megatron, with what verl installs beside it.
format: 1
wheels:
  # verl takes 0.5.2 from an index of its own. This is PyPI's last release of the same branch.
  - megatron-bridge==0.5.1
  - nvidia-modelopt==0.44.0
  - diffusers
  - cupy-cuda13x==14.0.1  # For Megatron's MoE, and for verl's NCCL checkpoint engine.
  - flash-linear-attention==0.5.2  # 0.6 lacks functions that verl's Qwen3.5 calls.
# As in verl's own lock. It pins another flashinfer and an older transformers.
without_requirements: [megatron-bridge]

audit:
  waivers:
    - check: one-stack
      package: megatron-bridge
      match: it requires
      reason: As in verl's lock, it comes without its requirements. All that verl imports from it loads.
    - check: linking
      package: cupy-cuda13x
      match: libcutensor
      optional: true
      reason: cuTENSOR is an optional part of CuPy, and verl does not use it.
    - check: names
      package: diffusers
      match: diffusers/pipelines/
      reason: Some image and video pipelines need newer packages. Megatron-Bridge uses none of those.
    - check: names
      package: flash-linear-attention
      match: [/triton_ascend/, delta_rule/parallel.py]
      reason: One is for Ascend NPUs, and none of its layers uses the other.
    - check: calls
      package: flash-linear-attention
      match: [fla/layers/mom.py, fla/layers/rodimus.py]
      reason: These two layers are broken as published. verl uses only its operators for Qwen3.5.
    - check: names
      package: nvidia-modelopt
      match: quantization/plugins/vllm.py
      reason: This is for calibrating a model inside vLLM, which verl does not do.
