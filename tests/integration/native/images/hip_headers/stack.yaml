# What vLLM's kernels need besides aiter's build root. It is never built: a test takes a few files.
# After an edit: tools/bazel run //tools:lock -- tests/integration/native/images/hip_headers
format: 1
vendor: cpu
apt: {suites: [sid, experimental]}
debs:
  - libamdhip64-dev/experimental
  - librocprim-dev/experimental
  - librocthrust-dev/experimental
wheels: [cmake==3.26.4]  # As in third_party/vllm/rocm_git.yaml.
