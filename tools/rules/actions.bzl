"""How rules start verlforge's programs."""

load("@verlforge_stacks//:settings.bzl", "SHARED_PACKAGE")
load(":providers/program_info.bzl", "ProgramInfo")
load(":python.bzl", "UNSANDBOXED")

visibility("//...")

def program(name):
    """An attribute for one of the programs that shared.bzl declares."""
    return attr.label(default = "{}:_program/{}".format(SHARED_PACKAGE, name), providers = [ProgramInfo])

def reserving(memory_mb, cpus):
    """Gives a `resource_set`, which tells Bazel's scheduler what an action needs."""

    # Bazel refuses a closure here. It calls this method with the system's name and one more value.
    return {"linux": {"cpu": cpus, "memory": memory_mb}}.get

def run_program(ctx, target, arguments, requirements = {}, in_worker = True, **kwargs):
    """Runs a program with these arguments.

    Args:
      ctx: the rule's context.
      target: the value of an attribute made by `program`.
      arguments: its command line.
      requirements: further execution requirements.
      in_worker: whether it runs as a persistent worker, if the program can.
      **kwargs: passed to `ctx.actions.run`.
    """
    info = target[ProgramInfo]
    if info.worker:
        arguments = [ctx.actions.args().add_all(arguments).set_param_file_format("multiline").use_param_file("@%s", use_always = True)]
    if info.worker and in_worker:
        requirements = requirements | {"requires-worker-protocol": "json", "supports-workers": "1", "worker-key-mnemonic": info.worker}
    ctx.actions.run(
        executable = info.interpreter,
        arguments = info.arguments + arguments,
        env = info.env,
        tools = info.files,
        execution_requirements = UNSANDBOXED | requirements,
        **kwargs
    )

def run_step(ctx, target, step, spec, inputs, outputs, shared_inputs = [], memory_mb = 1024, jobs = 1, **kwargs):
    """Hands one JSON spec to one step of a program.

    Args:
      ctx: the rule's context.
      target: the value of an attribute made by `program`.
      step: the name of its step.
      spec: the fields of the dataclass that the step takes.
      inputs: the files that the spec names.
      outputs: the files that the step writes.
      shared_inputs: depsets of further inputs.
      memory_mb: the memory that each job needs.
      jobs: the number of processes that it runs at once.
      **kwargs: passed to `run_program`.
    """
    spec_file = ctx.actions.declare_file(outputs[0].basename + ".spec.json", sibling = outputs[0])
    ctx.actions.write(spec_file, json.encode(spec))
    run_program(
        ctx,
        target,
        [step, spec_file.path],
        inputs = depset([spec_file] + inputs, transitive = shared_inputs),
        outputs = outputs,
        resource_set = reserving(memory_mb * jobs, jobs),
        **kwargs
    )

def paths_of(files):
    """The paths of a list of Files, or of a dictionary's values."""
    return {key: file.path for key, file in files.items()} if type(files) == "dict" else [file.path for file in files]
