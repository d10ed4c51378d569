# The audit's findings that every image with verl and vLLM has, whatever its GPU vendor.
format: 1
audit:
  waivers:
    - check: names
      package: verl
      match: [verl/utils/qat/, strategies.base.async_calls, get_dynamic_data_context_parallel_groups]
      reason: These options of verl suit no release that it can be installed with; see docs/images.md.
    - check: names
      package: "*"
      match:
        - maybe_post_process_fp8_weight_block
        - maybe_log_cudagraph_partition
      reason: This code is chosen only beside other versions than the image's.
    - check: names
      package: "*"
      match:
        - flash_attn/ops/triton/
        - torchvision.io.read_video
        - mbridge/models/glm4_vl/inference/
        - megatron/core/ssm/
        - torch.nn.L2Norm
        - vllm/model_executor/models/gemma4_unified.py
        - vllm/tokenizers/grok2.py
      reason: These parts are broken as published. verl uses them only for the models that docs/images.md names.
