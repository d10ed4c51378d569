"""The rules that find an image's faults before anything compiles. native_build.bzl has `source_check`."""

load(":actions.bzl", "program", "run_step")
load(":python.bzl", "UNSANDBOXED")

visibility("//...")

def empty_file_after(ctx, name, files):
    """Makes an empty file once these files exist. An action that reads it has the same key whatever they are.

    Args:
      ctx: the rule's context.
      name: the file's name.
      files: what to wait for.

    Returns:
      The File.
    """
    output = ctx.actions.declare_file(name)
    if files:
        ctx.actions.run_shell(
            command = ': > "$1"',
            arguments = [output.path],
            inputs = files,
            outputs = [output],
            execution_requirements = UNSANDBOXED,
            mnemonic = "AwaitPreflight",
            progress_message = "Finishing the preflight of %{label}",
        )
    else:
        ctx.actions.write(output, "")
    return output

def _barrier_impl(ctx):
    return [DefaultInfo(files = depset([empty_file_after(ctx, ctx.label.name + ".done", ctx.files.srcs)]))]

barrier = rule(
    doc = "An empty file that exists once other targets are built.",
    implementation = _barrier_impl,
    attrs = {"srcs": attr.label_list(doc = "Those targets.")},
)

def _requirements_check_impl(ctx):
    output = ctx.actions.declare_file(ctx.label.name + ".checked")
    run_step(
        ctx,
        ctx.attr._preflight,
        "requirements",
        {"locked": json.decode(ctx.attr.locked), "origin": ctx.attr.origin, "output": output.path, "requirements": ctx.file.source.path},
        [ctx.file.source],
        [output],
        memory_mb = 100,
        mnemonic = "CheckRequirements",
        progress_message = "Checking the requirements of " + ctx.attr.origin,
    )
    return [DefaultInfo(files = depset([output]))]

requirements_check = rule(
    doc = "Compares what a source requires at run time with an image's lock.",
    implementation = _requirements_check_impl,
    attrs = {
        "locked": attr.string(doc = "The image's Python packages, as JSON.", mandatory = True),
        "origin": attr.string(doc = "The file that errors tell the user to edit.", mandatory = True),
        "source": attr.label(doc = "The `source_check` that lists the requirements.", allow_single_file = True),
        "_preflight": program("preflight"),
    },
)
