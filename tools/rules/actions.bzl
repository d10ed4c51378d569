"""How rules start verlforge's programs."""

# Loading this makes Bazel write the settings file before any action looks for it.
load("@verlforge_host//:settings.bzl", "SETTINGS_ARE_WRITTEN")
load(":memory.bzl", "reserving")

visibility("//...")

# Bazel's sandbox would hide the settings and the store of roots. The programs read only what their
# spec names, and run all code that is not ours inside bubblewrap.
UNSANDBOXED = {"no-sandbox": "1"} if SETTINGS_ARE_WRITTEN else {}

def program(name):
    """An attribute for the program //tools/verlforge:NAME."""
    return attr.label(default = Label("//tools/verlforge:" + name), executable = True, cfg = "exec")

def run_step(ctx, executable, step, spec, inputs, outputs, memory_mb = 400, jobs = 1, requirements = {}, **kwargs):
    """Hands one JSON spec to one step of a program.

    Args:
      ctx: the rule's context.
      executable: the program.
      step: the name of its step.
      spec: what the step needs to know.
      inputs: the files that the spec names.
      outputs: the files that the step writes.
      memory_mb: the memory to reserve for it.
      jobs: the processes that it runs at once.
      requirements: further execution requirements.
      **kwargs: passed to `ctx.actions.run`.
    """
    spec_file = ctx.actions.declare_file(outputs[0].basename + ".spec.json", sibling = outputs[0])
    ctx.actions.write(spec_file, json.encode(spec))
    ctx.actions.run(
        executable = executable,
        arguments = [step, spec_file.path],
        inputs = [spec_file] + inputs,
        outputs = outputs,
        execution_requirements = UNSANDBOXED | requirements,
        resource_set = reserving(memory_mb, jobs),
        **kwargs
    )
