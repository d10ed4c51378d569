"""Declares verlforge's own repositories, for the module extension and for WORKSPACE alike."""

load(":repositories/files.bzl", "files_repository")
load(":repositories/git_state.bzl", "git_state_repository")
load(":repositories/host.bzl", "host_repository")
load(":repositories/stacks.bzl", "stacks_repository")
load(":repositories/suites.bzl", "suite_repository")
load(":repositories/tools.bzl", "conda_tools", "python_packages")

visibility("//...")

# buildifier: disable=unnamed-macro
def own_repositories(sources):
    """Declares them, each under a name that starts with `verlforge_`.

    Args:
      sources: the source set, unless VERLFORGE_SOURCES names one.
    """
    conda_tools(name = "verlforge_programs", build_file = Label("//tools/toolchain:programs.BUILD"), set = "programs")
    conda_tools(name = "verlforge_runtime", build_file = Label("//tools/toolchain:runtime.BUILD"), set = "runtime")

    # No build may depend on this one, because mirror folders lack it.
    conda_tools(name = "verlforge_parsers", build_file = Label("//tools/toolchain:parsers.BUILD"), folders = ["bin", "site-packages"], set = "importing")

    # Only NAME.sqsh and NAME.sif depend on this one, which older mirror folders lack.
    conda_tools(name = "verlforge_squashfs", build_file = Label("//tools/toolchain:squashfs.BUILD"), set = "squashfs")
    git_state_repository(name = "verlforge_git")
    python_packages(name = "verlforge_pypi")
    host_repository(name = "verlforge_host")
    stacks_repository(name = "verlforge_stacks", sources = sources)
    files_repository(name = "verlforge_files")
    suite_repository(name = "verlforge_suites", sources = sources)
