format: 1
extends: cuda_sm90
description: verl 0.9.1 with CUDA 13, flash-attention, TransformerEngine and SGLang

remove: [vllm]
debs: [libavdevice61]  # FFmpeg 7, with which SGLang's torchcodec reads videos.
wheels:
  - sglang==0.5.12
  - nvidia-cutlass-dsl[cu13]  # SGLang asks only for its CUDA 12 build.
# These follow verl's own lock.
overrides:
  - transformers==5.9.0  # SGLang asks for 5.6.0, which verl refuses.
constraints:
  - kernels>=0.12,<0.13  # The range that this transformers supports.
  - numpy>=2
exclude: [flash-attn-4]  # It would overwrite files of flash-attention 2.

prune:
  - package: torchcodec  # Its builds for other releases of FFmpeg.
    paths: ["${SITE_PACKAGES}/torchcodec/libtorchcodec_*[4568].so"]
  - package: sglang-kernel
    paths: ["${SITE_PACKAGES}/lib/libmscclpp*_static.a"]
  - package: torch-memory-saver  # Its builds for CUDA 12.
    paths:
      - ${SITE_PACKAGES}/torch_memory_saver_hook_mode_*_cu12.abi3.so
      - ${SITE_PACKAGES}/torch_memory_saver_hook_mode_preload.abi3.so
      - ${SITE_PACKAGES}/torch_memory_saver_hook_mode_torch.abi3.so

audit:
  waivers:
    - check: one-stack
      package: sglang
      match: [requires flash-attn-4, requires transformers==5.6.0]
      reason: verl's own lock overrides both.
    - check: gpu-code
      package: torchao
      match: _C_mxfp8
      reason: Only Blackwell has the MXFP8 instructions.
    - check: names
      package: sglang
      match:
        - triton.language.math.log1p  # For Triton 2.
        - torch.nn.nn  # In a class that nothing uses.
        - sglang/multimodal_gen/
      reason: verl never reaches this code.
    - check: names
      package: sglang
      match: [layers/torchao_utils.py, deep_gemm.m_grouped_bf16_gemm_nt]
      reason: These options of SGLang fail with the releases that it pins itself. verl sets neither.
    - check: calls
      package: sglang
      match: sglang/multimodal_gen/
      reason: verl never reaches this code.
    - check: calls
      package: verl
      match: LoadLoRAAdapterFromTensorsReqInput
      reason: verl cannot send a LoRA adapter to this SGLang, as docs/images.md says.
