"""Turns stacks, recipes and locks into the targets that Bazel declares."""
