load("@rules_cc//cc:defs.bzl", "cc_toolchain")
load("@rules_python//python:defs.bzl", "py_runtime", "py_runtime_pair")
load(":no_compiler.bzl", "no_compiler_config")

py_runtime(
    name = "runtime",
    bootstrap_template = "python_stub.sh",
    files = ["@verlforge_runtime//:files"],
    interpreter = "@verlforge_runtime//:bin/python3.12",
    python_version = "PY3",
    stub_shebang = "#!/bin/sh",
)

py_runtime_pair(
    name = "runtimes",
    py3_runtime = ":runtime",
)

toolchain(
    name = "python",
    toolchain = ":runtimes",
    toolchain_type = "@rules_python//python:toolchain_type",
)

no_compiler_config(name = "no_compiler_config")

filegroup(name = "nothing")

cc_toolchain(
    name = "no_compiler",
    all_files = ":nothing",
    compiler_files = ":nothing",
    dwp_files = ":nothing",
    linker_files = ":nothing",
    objcopy_files = ":nothing",
    strip_files = ":nothing",
    toolchain_config = ":no_compiler_config",
)

toolchain(
    name = "cc",
    toolchain = ":no_compiler",
    toolchain_type = "@bazel_tools//tools/cpp:toolchain_type",
)
