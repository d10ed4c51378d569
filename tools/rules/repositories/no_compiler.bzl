"""Bazel's Python rules insist on a C++ toolchain, though on Linux they never run it."""

load("@rules_cc//cc/common:cc_common.bzl", "cc_common")

def _no_compiler_config_impl(ctx):
    return cc_common.create_cc_toolchain_config_info(
        ctx = ctx,
        compiler = "none",
        target_cpu = "k8",
        target_libc = "none",
        target_system_name = "local",
        toolchain_identifier = "none",
    )

no_compiler_config = rule(implementation = _no_compiler_config_impl)
