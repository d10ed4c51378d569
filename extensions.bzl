"""verlforge's module extension. docs/your-own-workspace.md shows how to use it."""

load("//tools/rules:repositories/extension.bzl", _verlforge = "verlforge")

verlforge = _verlforge
