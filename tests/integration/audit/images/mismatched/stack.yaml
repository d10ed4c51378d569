# Real packages that fail together. It is never built: tests take a few of its files at a time.
# After an edit: tools/bazel run //tools:lock -- tests/audit/images/mismatched
format: 1
vendor: cpu
apt: {suites: [trixie]}
wheels:
  - mbridge==0.15.1
  - megatron-core==0.18.0
  - numpy==1.26.4
  - pyarrow==27.0.0
  - transformer-engine-cu13==2.16.1
  - verl==0.7.0
  # The CUDA libraries of torch 2.11.0.
  - cuda-toolkit[cublas,cudart,nvrtc]==13.0.2
  - nvidia-cudnn-cu13==9.19.0.56
  - nvidia-nccl-cu13==2.28.9
without_requirements: [mbridge, megatron-core, transformer-engine-cu13, verl]
