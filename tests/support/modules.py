"""Turns a test workspace into examples/module, beside rules and a toolchain of its own."""

import os
import shutil
import subprocess

# Using either of these would fail, so verlforge must use neither.
_THEIR_OWN = """
bazel_dep(name = "rules_python", version = "99")
local_path_override(module_name = "rules_python", path = "their_python")
register_toolchains("//their_compiler:all")
"""
_COMPILER = """
toolchain(
    name = "cc",
    toolchain = ":absent",
    toolchain_type = "@bazel_tools//tools/cpp:toolchain_type",
)
"""


def as_module(space, verlforge):
    """The module knows verlforge as @forge. Its .bazelrc names only a registry and a cache."""
    top = space.folder.parent
    space.folder = shutil.copytree(verlforge / "examples/module", top / "module")
    subprocess.run(
        [os.environ["REGISTRY"], top / "registry"], env=os.environ | space.env, check=True
    )
    space.edit("MODULE.bazel", '"../.."', f'"{verlforge}"')
    space.edit("MODULE.bazel", '(name = "verlforge")', '(name = "verlforge", repo_name = "forge")')
    for file in space.folder.rglob("BUILD.bazel"):
        space.edit(file, "@verlforge//", "@forge//")
    space.write("MODULE.bazel", (space.folder / "MODULE.bazel").read_text() + _THEIR_OWN)
    space.write("their_python/MODULE.bazel", 'module(name = "rules_python", version = "99")')
    space.write("their_compiler/BUILD.bazel", _COMPILER)
    flags = [f"common --registry=file://{top}/registry", "common --lockfile_mode=off"]
    space.write(".bazelrc", "\n".join([*flags, "build --disk_cache=~/.cache/verlforge/actions"]))
