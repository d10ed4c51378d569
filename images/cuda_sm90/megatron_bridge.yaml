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
