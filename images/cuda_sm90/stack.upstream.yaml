format: 1
extends: cuda_sm90
description: verl 0.9.1 with CUDA 13, flash-attention, TransformerEngine, vLLM, DeepEP and gdrcopy
notice: This project has never built this image with DeepEP and gdrcopy; see docs/upstream-cuda.md.

native: [deepep, gdrcopy]
