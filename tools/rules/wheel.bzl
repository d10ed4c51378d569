"""Builds a wheel from source, in a root."""

load(":actions.bzl", "program", "run_step")
load(":fetch.bzl", "LockedFileInfo")

def _source_wheel_impl(ctx):
    root = [target[LockedFileInfo] for target in ctx.attr.root]
    inputs = [ctx.file.source] + ctx.files.patches + [package.file for package in root]
    spec = json.decode(ctx.attr.settings) | {
        "patches": [patch.path for patch in ctx.files.patches],
        "root": [{"path": package.file.path, "sha256": package.sha256} for package in root],
        "source": ctx.file.source.path,
    }
    files = {file.owner.name: file.path for file in ctx.files.files}
    wheel = ctx.actions.declare_directory(ctx.label.name)
    run_step(
        ctx,
        ctx.executable._native,
        "wheel",
        spec | {"files": files, "output": wheel.path},
        inputs + ctx.files.files,
        [wheel],
        memory_mb = ctx.attr.memory_mb,
        mnemonic = "BuildWheel",
        progress_message = "Building a wheel from " + ctx.file.source.basename,
    )
    installed = [wheel]
    if ctx.attr.source_in_image:
        source = ctx.actions.declare_file(ctx.label.name + ".source.tar")
        run_step(
            ctx,
            ctx.executable._native,
            "source",
            spec | {"folder": ctx.attr.source_in_image, "output": source.path},
            inputs,
            [source],
            mnemonic = "PatchSource",
            progress_message = "Patching " + ctx.file.source.basename,
        )
        installed.append(source)
    return [DefaultInfo(files = depset(installed))]

_source_wheel = rule(
    implementation = _source_wheel_impl,
    attrs = {
        "files": attr.label_list(allow_files = True),
        "memory_mb": attr.int(mandatory = True),
        "patches": attr.label_list(allow_files = True),
        "root": attr.label_list(providers = [LockedFileInfo]),
        "settings": attr.string(mandatory = True),
        "source": attr.label(allow_single_file = True, mandatory = True),
        "source_in_image": attr.string(),
        "_native": program("native_action"),
    },
)

def source_wheel(name, build, **kwargs):
    """Declares one build of a stack's plan.

    Args:
      name: the target's name.
      build: the plan's description of the build.
      **kwargs: common attributes.
    """
    _source_wheel(name = name, **(build | {"settings": json.encode(build["settings"])} | kwargs))
