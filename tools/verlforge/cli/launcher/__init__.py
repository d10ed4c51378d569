"""Installs and starts Bazel. It runs on the machine's own Python, 3.9 or later."""
