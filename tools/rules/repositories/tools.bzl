"""Repositories of the locked tools."""

load(":repositories/python.bzl", "canonical", "installed_tools", "run_module", "watch_modules")

visibility("//...")

def _conda_tools_impl(repository_ctx):
    folder = installed_tools(repository_ctx, repository_ctx.attr.set)
    for child in repository_ctx.attr.folders:
        repository_ctx.symlink(folder.get_child(child), child)
    repository_ctx.template("BUILD.bazel", repository_ctx.attr.build_file, {"@verlforge//": canonical("//")}, executable = False)

conda_tools = repository_rule(
    doc = "One set of conda packages from the tools' lock.",
    implementation = _conda_tools_impl,
    attrs = {
        "build_file": attr.label(mandatory = True),
        "folders": attr.string_list(doc = "The set's folders that the BUILD file uses.", default = ["bin", "lib"]),
        "set": attr.string(mandatory = True),
    },
)

def _debian_rule_set_impl(repository_ctx):
    deb = installed_tools(repository_ctx, "rules").get_child(repository_ctx.attr.deb + ".deb")
    repository_ctx.extract(deb, ".deb")
    for part in repository_ctx.path(".deb").readdir(watch = "no"):
        if part.basename.startswith("data.tar"):
            repository_ctx.extract(part, stripPrefix = "./" + repository_ctx.attr.folder, watch_archive = "no")
    repository_ctx.delete(".deb")

debian_rule_set = repository_rule(
    doc = "A Bazel rule set, as Debian packages it.",
    implementation = _debian_rule_set_impl,
    attrs = {"deb": attr.string(mandatory = True), "folder": attr.string(mandatory = True)},
)

_LIBRARY = """
py_library(
    name = {name},
    {attribute} = {files},
    imports = ["site-packages"],
    visibility = ["//visibility:public"],
    deps = {deps},
)
"""

def _python_packages_impl(repository_ctx):
    watch_modules(repository_ctx, "download/toolchain")
    folder = installed_tools(repository_ctx, "packages")
    repository_ctx.symlink(folder, "site-packages")
    rules = "@rules_python//python:defs.bzl" if repository_ctx.attr.for_rules_python else canonical("//tools/rules:python.bzl")
    attribute = "data" if repository_ctx.attr.for_rules_python else "srcs"
    build = 'load("{}", "py_library")\n'.format(rules)
    packages = run_module(repository_ctx, "verlforge.download.toolchain.distributions", folder)
    for name, found in (packages | {"all_packages": {"deps": packages.keys(), "files": []}}).items():
        files = ["site-packages/" + file for file in found["files"]]
        build += _LIBRARY.format(attribute = attribute, name = repr(name), files = repr(files), deps = repr(found["deps"]))
    repository_ctx.file("BUILD.bazel", build)

python_packages = repository_rule(
    doc = "A py_library for each package of tools/toolchain/requirements.txt.",
    implementation = _python_packages_impl,
    attrs = {"for_rules_python": attr.bool(doc = "Whether to use its py_library in place of ours.")},
)
