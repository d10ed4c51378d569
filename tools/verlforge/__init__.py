"""The programs behind verlforge's Bazel rules and commands."""
