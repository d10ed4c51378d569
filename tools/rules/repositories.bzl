"""Declares every repository that verlforge needs."""

load(":repository_python.bzl", "run_module", "watch_folders", "watch_modules")
load(":suite_repository.bzl", "suite_repository")
load(":tool_repositories.bzl", "conda_tools", "debian_rule_set", "python_packages")

visibility("//...")

def _host_impl(repository_ctx):
    watch_modules(repository_ctx, "host")
    inputs = run_module(repository_ctx, "verlforge.host", "settings.json")
    for variable in inputs["variables"]:
        repository_ctx.getenv(variable)
    for file in inputs["files"]:
        repository_ctx.watch(file)
    repository_ctx.file("BUILD.bazel")
    repository_ctx.file("settings.bzl", "SETTINGS_ARE_WRITTEN = True\n")

_host = repository_rule(
    doc = "This machine's registries and cache folder, in a file that is no action's input.",
    implementation = _host_impl,
    local = True,
)

_FETCH = """
locked_file(
    name = {name},
    record = {record},
    visibility = ["//visibility:public"],
)
"""

def _watch_checkout(repository_ctx, checkout):
    for child in repository_ctx.path(checkout).readdir(watch = "yes"):
        if child.basename != ".git":
            (repository_ctx.watch_tree if child.is_dir else repository_ctx.watch)(child)

def _stacks_impl(repository_ctx):
    watch_modules(repository_ctx, "host", "stack", "unpack")
    repository_ctx.getenv("VERLFORGE_CHECKOUTS")
    repository_ctx.getenv("VERLFORGE_SOURCES")
    watch_folders(repository_ctx, "images", "third_party")
    repository_ctx.file("BUILD.bazel")  # Makes the folder, into which checkouts are packed.
    found = run_module(repository_ctx, "verlforge.stack", repository_ctx.path("."), working_directory = str(repository_ctx.workspace_root))
    for checkout in found["checkouts"].values():
        _watch_checkout(repository_ctx, checkout)
    build = 'load("@verlforge//tools/rules:fetch.bzl", "locked_file")\n'
    build += "exports_files({})\n".format(list(found["checkouts"]))
    for name, record in found["downloads"].items():
        build += _FETCH.format(name = repr(name), record = repr(json.encode(record)))
    repository_ctx.file("BUILD.bazel", build)
    repository_ctx.file("plans.bzl", "PLANS = json.decode({})\n".format(repr(json.encode(found["plans"]))))
    repository_ctx.file("source_set.bzl", "SOURCE_SET = {}\n".format(repr(found["source_set"])))

_stacks = repository_rule(
    doc = "The plan of each stack, and a target for each locked file. It downloads nothing.",
    implementation = _stacks_impl,
)

# buildifier: disable=unnamed-macro
def verlforge_repositories():
    """Call this once, from WORKSPACE."""
    debian_rule_set(name = "bazel_skylib", deb = "bazel-skylib", folder = "usr/share/bazel/tools/skylib")
    debian_rule_set(name = "rules_cc", deb = "bazel-rules-cc", folder = "usr/share/bazel/rules/cc")
    debian_rule_set(name = "rules_python", deb = "bazel-rules-python", folder = "usr/share/bazel/rules/python")
    conda_tools(name = "verlforge_programs", build_file = Label("//tools/toolchain:programs.BUILD"), set = "programs")
    conda_tools(name = "verlforge_runtime", build_file = Label("//tools/toolchain:runtime.BUILD"), set = "runtime")
    python_packages(name = "pypi")
    _host(name = "verlforge_host")
    _stacks(name = "verlforge_stacks")
    suite_repository(name = "verlforge_suites")
    native.register_toolchains("@verlforge//tools/toolchain:all")
