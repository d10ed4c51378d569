format: 1
extends: cuda_sm90_sglang
description: verl 0.9.1 with CUDA 13, flash-attention, TransformerEngine, SGLang, DeepEP and gdrcopy

native: []  # DeepEP and gdrcopy come from cuda_sm90. This key gives the stack an upstream lock.
