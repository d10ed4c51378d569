"""Packs the projects, patches and copied files that stacks name."""

load(":repositories/python.bzl", "SOURCES_ATTRIBUTE", "canonical", "run_planner")

visibility("//...")

_BUILD = """
load("{rules}", "failing_target")

exports_files({files})

[failing_target(name = name, message = message, visibility = ["//visibility:public"]) for name, message in {errors}.items()]
"""

def _files_impl(repository_ctx):
    requests = repository_ctx.path(Label("@verlforge_stacks//:files.json"))
    repository_ctx.watch(requests)
    repository_ctx.file("BUILD.bazel")  # This makes the folder.
    packed = run_planner(repository_ctx, "verlforge.plan.workspace_files", repository_ctx.path("."), requests)
    repository_ctx.file("BUILD.bazel", _BUILD.format(errors = packed["errors"], files = packed["files"], rules = canonical("//tools/rules:failing.bzl")))

files_repository = repository_rule(
    doc = "The workspace's files that stacks name. It is apart from the plans, so that editing such a file plans nothing again.",
    implementation = _files_impl,
    attrs = SOURCES_ATTRIBUTE,
)
