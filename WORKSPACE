workspace(name = "verlforge")

load("//tools/rules:repositories.bzl", "verlforge_repositories")

verlforge_repositories()

register_toolchains("//tools/toolchain:all")
