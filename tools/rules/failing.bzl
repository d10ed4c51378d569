"""A target that stands where a faulty stack's targets would, and fails with the reason."""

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
        mnemonic = "CheckStack",
        progress_message = "Checking the stack of %{label}",
    )
    return [DefaultInfo(executable = output)]

failing = rule(
    implementation = _failing_impl,
    attrs = {"message": attr.string(mandatory = True)},
    executable = True,
)
