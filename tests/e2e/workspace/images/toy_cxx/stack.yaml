# After an edit: tools/bazel run //tools:lock -- tests/e2e/workspace/images/toy_cxx
format: 1
extends: toy_cpu
native: [matcher]
