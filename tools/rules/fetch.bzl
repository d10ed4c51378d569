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
    ctx.actions.run(
        executable = ctx.executable._publisher if needs_client else ctx.executable._fetch,
        arguments = [ctx.attr.record, file.path] + [client.path for client in programs],
        inputs = programs,
        outputs = [file],
        # Only this machine knows its registries and their credentials.
        execution_requirements = UNSANDBOXED | {"no-remote-exec": "1", "requires-network": "1"},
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
