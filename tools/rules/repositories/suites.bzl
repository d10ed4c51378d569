"""The repository that holds the suites' plan and a developer's checkout."""

load(":repositories/python.bzl", "SOURCES_ATTRIBUTE", "run_planner", "watch_folders")

visibility("//...")

# These change when a GPU driver is loaded or replaced.
_DRIVER_FILES = ["/sys/module/amdgpu/version", "/sys/module/nvidia/version"]

_BUILD = """
filegroup(
    name = "checkout",
    srcs = glob(["checkout/**"], exclude = ["**/__pycache__/**", "**/.*/**", "**/*:*"], allow_empty = True),
    visibility = ["//visibility:public"],
)
"""

def _link_checkout(repository_ctx, checkout, test_dir):
    top = repository_ctx.path(checkout)

    # The folders that tests use, and no others: a checkout may hold checkpoints and environments.
    wanted = ["examples", "recipe", "scripts", "verl", test_dir.partition("/")[0]]
    for child in top.readdir(watch = "yes"):
        if child.basename in wanted or child.basename.endswith((".toml", ".cfg", ".ini", ".py")):
            repository_ctx.symlink(child, "checkout/" + child.basename)
    repository_ctx.watch_tree(top.get_child(test_dir))

def _suites_impl(repository_ctx):
    watch_folders(repository_ctx, "ci")
    for file in _DRIVER_FILES:
        repository_ctx.watch(file)
    for variable in ["VERL_CHECKOUT", "VERLFORGE_CHECKOUTS"]:
        repository_ctx.getenv(variable)
    plans = run_planner(repository_ctx, "verlforge.plan.suites")

    # Most plans do not depend on any stack, and are not made again after each edit of one.
    if any([each["error"] or each["install_report"] for each in plans.values()]):
        watch_folders(repository_ctx, "images", "third_party")
    plan = plans["main"]
    if not plan["error"] and plan["source"]["kind"] == "checkout":
        _link_checkout(repository_ctx, plan["source"].pop("folder"), plan["test_dir"])
    repository_ctx.file("BUILD.bazel", _BUILD)
    repository_ctx.file("plan.bzl", "PLANS = json.decode({})\n".format(repr(json.encode(plans))))

suite_repository = repository_rule(
    doc = "The plan of the suites. Each Bazel server makes it again, because it notes this machine's GPUs.",
    implementation = _suites_impl,
    attrs = SOURCES_ATTRIBUTE,
    local = True,
)
