"""Rules for verlforge's own Python, which always runs on the locked interpreter.

They use no toolchain, so they neither need nor disturb a workspace's rules_python or C++ compiler.
"""

load("@bazel_skylib//lib:paths.bzl", "paths")
load("@bazel_skylib//lib:shell.bzl", "shell")

# Loading this makes Bazel write this machine's settings before any program looks for them.
load("@verlforge_host//:settings.bzl", "SETTINGS_ARE_WRITTEN")
load(":providers/python_info.bzl", "PythonInfo")

# The repository of the tools' packages loads it too.
visibility("public")

# Bazel's sandbox would hide this machine's settings and the store of unpacked roots. Our programs
# read only what their spec names, and they run all other code inside bubblewrap.
UNSANDBOXED = {"no-sandbox": "1"} if SETTINGS_ARE_WRITTEN else {}

RUNTIME_ATTRIBUTES = {
    "_interpreter": attr.label(default = "@verlforge_runtime//:bin/python3.12", allow_single_file = True),
    "_runtime": attr.label(default = "@verlforge_runtime//:files"),
}

_LIBRARY_ATTRIBUTES = {
    "deps": attr.label_list(doc = "The libraries that it imports.", providers = [PythonInfo]),
    "imports": attr.string_list(doc = "Folders to import from, relative to the package."),
    "srcs": attr.label_list(doc = "The modules, and the files that they read beside themselves.", allow_files = True),
}

def _python_info(ctx):
    repository = ctx.label.repo_name
    tops = (ctx.label.workspace_root, "../" + repository if repository else "")
    folders = [tuple([paths.normalize(paths.join(top, ctx.label.package, folder)) for top in tops]) for folder in ctx.attr.imports]
    deps = [dep[PythonInfo] for dep in ctx.attr.deps]
    return PythonInfo(
        files = depset(ctx.files.srcs, transitive = [dep.files for dep in deps]),
        imports = depset(folders, transitive = [dep.imports for dep in deps]),
    )

def _py_library_impl(ctx):
    return [_python_info(ctx)]

py_library = rule(
    doc = "Python modules for verlforge's programs and tests.",
    implementation = _py_library_impl,
    attrs = _LIBRARY_ATTRIBUTES,
)

_LAUNCHER = """#!/bin/sh
if [ -d "$0.runfiles" ]; then top=$0.runfiles; else top=${{RUNFILES_DIR:-${{0%.runfiles/*}}.runfiles}}; fi
case $top in /*) ;; *) top=$PWD/$top ;; esac
top=$top/{workspace}
unset PYTHONHOME PYTHONOPTIMIZE
export PYTHONPATH={imports} PYTHONHASHSEED=0 PYTHONUTF8=1
exec "$top"/{interpreter} {options}-s -P -m {arguments} "$@"
"""

# Bazel clears the runfiles of bytecode whenever a plan changes, so a command keeps it beside them.
_KEEP_BYTECODE = '-X pycache_prefix="${top%/*/*}/.bytecode" '

def _runnable(ctx, options):
    info = _python_info(ctx)
    arguments = [ctx.attr.module] + [ctx.expand_location(text, ctx.attr.data) for text in ctx.attr.fixed_args]
    launcher = ctx.actions.declare_file(ctx.label.name)
    ctx.actions.write(launcher, is_executable = True, content = _LAUNCHER.format(
        arguments = " ".join([shell.quote(text) for text in arguments]),
        imports = ":".join(['"$top"/' + shell.quote(short_path) for _, short_path in info.imports.to_list()]),
        interpreter = shell.quote(ctx.file._interpreter.short_path),
        options = options,
        workspace = shell.quote(ctx.workspace_name),
    ))
    runfiles = ctx.runfiles([ctx.file._interpreter] + ctx.files._runtime + ctx.files.data, transitive_files = info.files)
    env = {name: ctx.expand_location(text, ctx.attr.data) for name, text in ctx.attr.env.items()}
    return [
        DefaultInfo(executable = launcher, runfiles = runfiles.merge_all([target[DefaultInfo].default_runfiles for target in ctx.attr.data])),
        RunEnvironmentInfo(env, ctx.attr.env_inherit),
    ]

def _py_binary_impl(ctx):
    return _runnable(ctx, _KEEP_BYTECODE)

def _py_test_impl(ctx):
    return _runnable(ctx, "")

_BINARY_ATTRIBUTES = _LIBRARY_ATTRIBUTES | RUNTIME_ATTRIBUTES | {
    "data": attr.label_list(doc = "The targets that it reads or runs.", allow_files = True),
    "env": attr.string_dict(doc = "Variables to set. `$(rootpath LABEL)` and its kin are expanded."),
    "env_inherit": attr.string_list(doc = "Variables to take from Bazel's own environment."),
    "fixed_args": attr.string_list(doc = "Arguments that come before the user's. They are expanded as `env` is."),
    "module": attr.string(doc = "The module to run.", mandatory = True),
}

py_binary = rule(
    doc = "A command that runs a Python module.",
    implementation = _py_binary_impl,
    attrs = _BINARY_ATTRIBUTES,
    executable = True,
)

py_test = rule(
    doc = "A test that runs a Python module.",
    implementation = _py_test_impl,
    attrs = _BINARY_ATTRIBUTES,
    test = True,
)
