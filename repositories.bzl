"""What a WORKSPACE file calls. It cannot be in defs.bzl, which needs these repositories."""

load("//tools/rules:repositories/workspace.bzl", _verlforge_repositories = "verlforge_repositories")

verlforge_repositories = _verlforge_repositories
