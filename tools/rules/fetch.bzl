"""Downloads one locked file in an action, so that a warm cache spares the download."""

load(":actions.bzl", "UNSANDBOXED", "program")

# @verlforge_stacks loads it too.
visibility("public")

LockedFileInfo = provider(
    doc = "A download.",
    fields = {"file": "The File.", "sha256": "Its hash, which the fetch has checked."},
)

def _waits_on_network(_os, _input_count):
    return {"cpu": 0.25, "memory": 100}

def _locked_file_impl(ctx):
    record = json.decode(ctx.attr.record)
    filename = record["path"].rpartition("/")[2]
    file = ctx.actions.declare_file("{}/{}".format(ctx.label.name, filename))
    needs_client = record["kind"] in ("blob", "git")
    programs = [ctx.file._crane] if needs_client else []
    arguments = ctx.actions.args().add_all([ctx.attr.record, file] + programs)

    # Only this machine knows its registries and their credentials.
    requirements = UNSANDBOXED | {"no-remote-exec": "1", "requires-network": "1"}
    if not needs_client:
        arguments.set_param_file_format("multiline").use_param_file("@%s", use_always = True)
        requirements |= {"requires-worker-protocol": "json", "supports-workers": "1"}
    ctx.actions.run(
        executable = ctx.executable._publisher if needs_client else ctx.executable._fetch,
        arguments = [arguments],
        inputs = programs,
        outputs = [file],
        execution_requirements = requirements,
        resource_set = _waits_on_network,
        mnemonic = "Fetch",
        progress_message = "Fetching {} ({} MB)".format(filename, (record["size"] + 999999) // 1000000),
    )
    return [DefaultInfo(files = depset([file])), LockedFileInfo(file = file, sha256 = record["sha256"])]

locked_file = rule(
    implementation = _locked_file_impl,
    attrs = {
        "record": attr.string(doc = "The file's record in a lock, as JSON.", mandatory = True),
        "_crane": attr.label(default = "@verlforge_programs//:crane", allow_single_file = True),
        "_fetch": program("fetch_action"),
        "_publisher": program("publisher_action"),
    },
)
