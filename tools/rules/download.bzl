"""Downloads one locked file in an action, so that a warm cache spares the download."""

load(":actions.bzl", "paths_of", "program", "reserving", "run_program")
load(":providers/locked_file_info.bzl", "LockedFileInfo")

visibility("//...")

def _locked_file_impl(ctx):
    record = json.decode(ctx.attr.record)
    filename = record["path"].rpartition("/")[2]
    file = ctx.actions.declare_file("{}/{}".format(ctx.label.name, filename))
    needs_client = record["kind"] in ("blob", "git")
    clients = [ctx.file._crane] if needs_client else []
    run_program(
        ctx,
        ctx.attr._client if needs_client else ctx.attr._http,
        [ctx.attr.record, file.path] + paths_of(clients),
        # Only this machine knows its registries and their credentials.
        {"no-remote-exec": "1", "requires-network": "1"},
        inputs = clients,
        outputs = [file],
        resource_set = reserving(memory_mb = 100, cpus = 0.25),
        mnemonic = "Fetch",
        progress_message = "Downloading {} ({} MB)".format(filename, (record["size"] + 999999) // 1000000),
    )
    return [DefaultInfo(files = depset([file])), LockedFileInfo(file = file, sha256 = record["sha256"])]

locked_file = rule(
    doc = "Downloads one file of a lock and checks its hash.",
    implementation = _locked_file_impl,
    attrs = {
        "record": attr.string(doc = "The file's record in the lock, as JSON.", mandatory = True),
        "_client": program("client"),
        "_crane": attr.label(default = "@verlforge_programs//:crane", allow_single_file = True),
        "_http": program("http"),
    },
)
