"""Plans the targets of every stack."""

load(":repositories/python.bzl", "SOURCES_ATTRIBUTE", "canonical", "run_planner", "watch_folders")

visibility("//...")

_BUILD = """
load("{rules}", "declare_shared_targets")

exports_files({files})

declare_shared_targets()
"""

def _watch_checkout(repository_ctx, checkout):
    for child in repository_ctx.path(checkout).readdir(watch = "yes"):
        if child.basename != ".git":
            (repository_ctx.watch_tree if child.is_dir else repository_ctx.watch)(child)

def _stacks_impl(repository_ctx):
    repository_ctx.getenv("VERLFORGE_CHECKOUTS")
    watch_folders(repository_ctx, "images", "third_party")
    repository_ctx.file("BUILD.bazel")  # This makes the folder, into which the planner writes.
    plan = run_planner(repository_ctx, "verlforge.plan.workspace", repository_ctx.path("."), canonical(""))
    for checkout in plan["checkouts"].values():
        _watch_checkout(repository_ctx, checkout)
    repository_ctx.file("BUILD.bazel", _BUILD.format(rules = canonical("//tools/rules:shared.bzl"), files = list(plan["checkouts"]) + ["files.json"]))

stacks_repository = repository_rule(
    doc = "The plan of every stack, made from its files and its lock. It downloads nothing.",
    implementation = _stacks_impl,
    attrs = SOURCES_ATTRIBUTE,
)
