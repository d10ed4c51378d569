"""The set-up for a WORKSPACE file."""

load(":repositories/all.bzl", "own_repositories")
load(":repositories/tools.bzl", "debian_rule_set", "python_packages")

visibility("//...")

_RULE_SETS = {
    "bazel_skylib": ("bazel-skylib", "tools/skylib"),
    "rules_cc": ("bazel-rules-cc", "rules/cc"),
    "rules_python": ("bazel-rules-python", "rules/python"),
}

def _toolchains_impl(repository_ctx):
    for name, source in {"BUILD.bazel": "toolchains.BUILD", "no_compiler.bzl": "no_compiler.bzl", "python_stub.sh": "python_stub.sh"}.items():
        repository_ctx.symlink(Label(":repositories/" + source), name)

_toolchains = repository_rule(implementation = _toolchains_impl)

# buildifier: disable=unnamed-macro
def verlforge_repositories():
    """Declares the repositories that verlforge needs. Call it once, from WORKSPACE.

    It also defines `bazel_skylib`, `rules_cc`, `rules_python` and `pypi`, unless you have defined
    them above it. With its own `rules_python` it registers the locked Python as a toolchain, and
    with its own `rules_cc` a C++ toolchain with no compiler, so that your `py_test` targets run.
    """
    own_repositories("default")
    missing = [name for name in _RULE_SETS if not native.existing_rule(name)]
    for name in missing:
        debian_rule_set(name = name, deb = _RULE_SETS[name][0], folder = "usr/share/bazel/" + _RULE_SETS[name][1])
    if "rules_python" in missing:
        if not native.existing_rule("pypi"):
            python_packages(name = "pypi", for_rules_python = True)
        _toolchains(name = "verlforge_toolchains")
        native.register_toolchains("@verlforge_toolchains//:" + ("all" if "rules_cc" in missing else "python"))
