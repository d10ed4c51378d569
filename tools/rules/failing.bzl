"""Targets that stand where others cannot be declared, and fail with the reason."""

load("@bazel_skylib//lib:shell.bzl", "shell")

visibility("//...")

def _failing_impl(ctx):
    output = ctx.actions.declare_file(ctx.label.name + ".failed")
    message = ctx.actions.declare_file(ctx.label.name + ".message")
    ctx.actions.write(message, "error: {}\n".format(ctx.attr.message))

    # An action prints the message alone, where fail() would add a Starlark traceback.
    ctx.actions.run_shell(
        command = 'cat "$1" >&2; exit 1',
        arguments = [message.path],
        inputs = [message],
        outputs = [output],
        mnemonic = "CheckSettings",
        progress_message = "Checking the settings of %{label}",
    )
    return [DefaultInfo(executable = output)]

failing = rule(
    implementation = _failing_impl,
    attrs = {"message": attr.string(mandatory = True)},
    executable = True,
)

def _failing_test_impl(ctx):
    script = ctx.actions.declare_file(ctx.label.name + ".sh")
    ctx.actions.write(script, "#!/bin/sh\necho {} >&2\nexit 1\n".format(shell.quote(ctx.attr.message)), is_executable = True)
    return [DefaultInfo(executable = script)]

failing_test = rule(
    implementation = _failing_test_impl,
    attrs = {"message": attr.string(mandatory = True)},
    test = True,
)
