format: 1
extends: cuda_sm90
architectures: [sm_90, sm_100, sm_120]
