# After an edit: tools/bazel run //tools:lock -- tests/e2e/workspace/images/toy_cpu
format: 1
vendor: cpu
apt: {suites: [trixie]}
wheels: [pytest, pytest-asyncio]
env: {IN_STACK: ë 日本}
