"""Targets that stand where others cannot be declared, and fail with the reason."""

load("@bazel_skylib//lib:shell.bzl", "shell")

# @verlforge_files loads it too.
visibility("public")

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
        execution_requirements = {"local": "1"},
        mnemonic = "CheckSettings",
        progress_message = "Checking the settings of %{label}",
    )
    return [DefaultInfo(executable = output)]

_MESSAGE = {"message": attr.string(doc = "The cause and the fix.", mandatory = True)}

failing_target = rule(
    doc = "Stands for a target whose stack cannot be planned. Building it prints why.",
    implementation = _failing_impl,
    attrs = _MESSAGE,
    executable = True,
)

def failing(name, suffixes, message, **kwargs):
    """Declares a `failing_target`, and an alias of it for each suffix of its name."""
    failing_target(name = name, message = message, **kwargs)
    for suffix in suffixes:
        native.alias(name = name + suffix, actual = name, **kwargs)

def test_script(ctx, failure):
    """Writes the script of a test whose result is known after analysis.

    Args:
      ctx: the rule's context.
      failure: the message that the test fails with. If it is empty, the test passes.

    Returns:
      The test's providers.
    """
    script = ctx.actions.declare_file(ctx.label.name + ".sh")
    commands = "echo {} >&2\nexit 1\n".format(shell.quote(failure)) if failure else ""
    ctx.actions.write(script, "#!/bin/sh\n" + commands, is_executable = True)
    return [DefaultInfo(executable = script)]

def _failing_test_impl(ctx):
    return test_script(ctx, ctx.attr.message)

failing_test = rule(
    doc = "Stands for a test that cannot be run. It fails with the reason.",
    implementation = _failing_test_impl,
    attrs = _MESSAGE,
    test = True,
)
