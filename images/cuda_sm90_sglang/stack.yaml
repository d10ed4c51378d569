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
