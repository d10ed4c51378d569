"""Copies the programs of actions to paths that do not depend on any repository's name.

Every path of an action's inputs is part of its key. Without these copies, two workspaces would
share no result unless both knew verlforge by the same name.
"""

load(":providers/program_info.bzl", "ProgramInfo")
load(":providers/python_info.bzl", "PythonInfo")
load(":python.bzl", "RUNTIME_ATTRIBUTES", "UNSANDBOXED")

visibility("//...")

_ATTRIBUTES = RUNTIME_ATTRIBUTES | {"_stage": attr.label(default = ":stage_program.py", allow_single_file = True)}

def _stage(ctx, files, folders, outputs):
    listing = ctx.actions.args().add_all(files).set_param_file_format("multiline").use_param_file("%s", use_always = True)
    ctx.actions.run(
        executable = ctx.file._interpreter,
        arguments = ["-B", "-I", ctx.file._stage.path, listing, ":".join(folders)] + [output.path for output in outputs],
        inputs = depset([ctx.file._stage] + ctx.files._runtime, transitive = [files]),
        outputs = outputs,
        execution_requirements = UNSANDBOXED | {"no-cache": "1", "no-remote": "1"},
        mnemonic = "StageProgram",
        progress_message = "Copying %{label}",
    )

def _python_runtime_impl(ctx):
    folder = ctx.actions.declare_directory(ctx.label.name)
    _stage(ctx, depset([ctx.file._interpreter] + ctx.files._runtime), [ctx.file._interpreter.owner.workspace_root], [folder])
    return [DefaultInfo(files = depset([folder]))]

python_runtime = rule(
    doc = "A copy of the locked Python and of bubblewrap.",
    implementation = _python_runtime_impl,
    attrs = _ATTRIBUTES,
)

def _action_program_impl(ctx):
    library, python = ctx.attr.library[PythonInfo], ctx.file.python
    code = ctx.actions.declare_directory(ctx.label.name)

    # This copy is no action's input. A local action finds it first, and a remote worker lacks it.
    readable = [ctx.actions.declare_directory(ctx.label.name + ".readable")] if ctx.attr.strip_messages else []
    _stage(ctx, library.files, [path for path, _ in library.imports.to_list()], readable + [code])
    return [DefaultInfo(files = depset([code])), ProgramInfo(
        arguments = ["-s", "-P", "-m", ctx.attr.module],
        env = {
            "PYTHONHASHSEED": "0",
            "PYTHONPATH": ":".join([folder.path for folder in readable + [code]]),
            # Bytecode beside the sources would change the action's own inputs.
            "PYTHONPYCACHEPREFIX": python.dirname + "/bytecode",
            "PYTHONUTF8": "1",
        },
        files = [python, code],
        interpreter = python.path + "/bin/python3.12",
        worker = ctx.attr.worker,
    )]

action_program = rule(
    doc = "A copy of one program that actions run.",
    implementation = _action_program_impl,
    attrs = _ATTRIBUTES | {
        "library": attr.label(doc = "Its code.", providers = [PythonInfo]),
        "module": attr.string(doc = "The module to run.", mandatory = True),
        "python": attr.label(doc = "A `python_runtime`.", allow_single_file = True),
        "strip_messages": attr.bool(doc = "Keeps comments and the text of messages out of the actions' keys."),
        "worker": attr.string(doc = "Its name in Bazel's flags, if it can be a persistent worker."),
    },
)
