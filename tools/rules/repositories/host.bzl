"""Finds out this machine's registries and cache folder."""

load(":repositories/python.bzl", "run_module", "watch_modules")

visibility("//...")

def _host_impl(repository_ctx):
    watch_modules(repository_ctx)

    # Actions look for it in the output base, since this repository's own name varies.
    output_base = repository_ctx.path(".").dirname.dirname
    settings = output_base.get_child("verlforge-settings.json")
    found = run_module(repository_ctx, "verlforge.core.host.write_settings", settings)
    for variable in found["variables"]:
        repository_ctx.getenv(variable)
    for file in found["files"] + [settings]:
        repository_ctx.watch(file)
    repository_ctx.file("host_paths.json", json.encode([found["cache_dir"] + "/roots", str(output_base)]))
    repository_ctx.file("BUILD.bazel", 'exports_files(["host_paths.json"])\n')
    repository_ctx.file("settings.bzl", "SETTINGS_ARE_WRITTEN = True\n")

host_repository = repository_rule(
    doc = "Writes this machine's settings to a file that is no action's input.",
    implementation = _host_impl,
    local = True,
)
