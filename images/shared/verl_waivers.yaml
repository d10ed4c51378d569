# The audit's findings that every image with verl and vLLM has, whatever its GPU vendor.
format: 1
audit:
  waivers:
    - check: names
      package: "*"
      match:
        - maybe_post_process_fp8_weight_block
        - maybe_log_cudagraph_partition
        - megatron/core/ssm/  # For Triton 2.
      reason: This code is chosen only beside other versions than the image's.
    - check: names
      package: "*"
      match:
        - flash_attn/ops/triton/
        - torchvision.io.read_video
        - mbridge/models/glm4_vl/inference/
        - torch.nn.L2Norm
        - vllm/model_executor/models/gemma4_unified.py
        - vllm/tokenizers/grok2.py
      reason: These parts are broken as published. verl uses them only for the models that docs/images.md names.
    - check: calls
      package: "*"
      match:
        - mbridge/models/gemma3/
        - megatron/bridge/models/gemma/gemma4_provider.py
        - megatron/bridge/models/qwen3_asr/
        - verl/utils/modelopt/vllm_modelopt_patch.py
      optional: true
      reason: These features, which docs/images.md names, need other versions than the image's.
    - check: commands
      package: mathruler
      match: No module named 'fire'
      optional: true
      reason: Its command needs a package that it does not require. verl uses only its grader.
