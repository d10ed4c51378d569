# After an edit: tools/bazel run //tools:lock -- tests/e2e/workspace/images/healthy
format: 1
vendor: cpu
apt: {suites: [trixie]}
wheels: [cryptography, numpy, pandas, pillow, pyyaml, requests]
native: [tiny]
audit: {max_size_gb: 1}
