# After an edit: tools/bazel run //tools:lock -- tests/e2e/workspace/images/toy_cuda
format: 1
vendor: cuda
architectures: [sm_90, sm_100]
apt: {suites: [trixie]}
native: [toy]
wheels: [six==1.16.0]
constraints: [cuda-toolkit==13.0.2, nvidia-cuda-cccl==13.0.85, nvidia-cuda-crt==13.0.88, nvidia-nvvm==13.0.88]
