# Real packages that make calls which others refuse. It is never built: tests take a few of its files.
# After an edit: tools/bazel run //tools:lock -- tests/integration/audit/images/refused_calls
format: 1
vendor: cpu
apt: {suites: [trixie]}
wheels:
  - httpx==0.28.1
  - megatron-core==0.16.0
  - starlette==0.27.0
  - verl==0.6.1
without_requirements: [megatron-core, verl]
