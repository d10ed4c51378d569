# After an edit: tools/bazel run //tools:lock -- tests/e2e/workspace/images/toy_rocm
format: 1
vendor: rocm
architectures: [gfx942, gfx950]
apt: {suites: [sid, experimental]}
native: [toy]
wheels: [six==1.16.0]
