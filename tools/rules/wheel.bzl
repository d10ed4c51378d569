"""Builds a wheel from source in a root: in one action, or by record, shard and replay."""

load("@bazel_skylib//rules:common_settings.bzl", "BuildSettingInfo")
load(":actions.bzl", "program", "run_step")
load(":fetch.bzl", "LockedFileInfo")

def _root(ctx):
    """What every step needs: the part of its spec, and its inputs."""
    packages = [target[LockedFileInfo] for target in ctx.attr.root]
    return struct(
        spec = {"origin": ctx.attr.origin, "root": [{"path": p.file.path, "sha256": p.sha256} for p in packages]},
        inputs = [package.file for package in packages],
    )

def _source(ctx, root):
    """The same, for the steps that also need the source."""
    copies = {"src" + file.owner.name.removeprefix(ctx.attr.source_folder): file for file in ctx.files.srcs}
    copies |= {"files/" + (file.owner.name if file.is_source else file.basename): file for file in ctx.files.files}
    return struct(
        spec = root.spec | {
            "archive": ctx.file.archive.path if ctx.file.archive else "",
            "copies": {name: file.path for name, file in copies.items()},
            "patches": [patch.path for patch in ctx.files.patches],
        },
        inputs = root.inputs + ctx.files.archive + ctx.files.patches + copies.values(),
    )

def _build_settings(ctx):
    env = dict(ctx.attr.env)
    for flag, variable in ctx.attr.env_flags.items():
        value = flag[BuildSettingInfo].value
        env[variable] = ",".join(value) if type(value) == "list" else str(value)
    return {"env": env, "prepare": ctx.attr.prepare, "unsharded": ctx.attr.unsharded}

def _compile_in_shards(ctx, root, source, title):
    """Returns each shard's objects. A bundle that comes out the same is not compiled again."""
    stems = ["{}.shards/{}".format(ctx.label.name, number) for number in range(ctx.attr.shards)]
    bundles = [ctx.actions.declare_file(stem + ".bundle.tar") for stem in stems]
    objects = [ctx.actions.declare_file(stem + ".objects.tar") for stem in stems]
    run_step(
        ctx,
        ctx.executable._native,
        "record",
        source.spec | _build_settings(ctx) | {"bundles": [bundle.path for bundle in bundles]},
        source.inputs,
        bundles,
        memory_mb = 1024,
        mnemonic = "RecordBuild",
        progress_message = "Recording the build of " + title,
    )
    for number, (bundle, output) in enumerate(zip(bundles, objects)):
        run_step(
            ctx,
            ctx.executable._shard,
            "compile",
            root.spec | {"bundle": bundle.path, "output": output.path},
            root.inputs + [bundle],
            [output],
            memory_mb = ctx.attr.memory_mb,
            mnemonic = "CompileShard",
            progress_message = "Compiling {}, shard {} of {}".format(title, number + 1, len(bundles)),
        )
    return objects

def _source_wheel_impl(ctx):
    root = _root(ctx)
    source = _source(ctx, root)
    title = ctx.attr.origin.removesuffix("/package.yaml")
    sharded = ctx.attr.shards and ctx.attr._sharded[BuildSettingInfo].value
    objects = _compile_in_shards(ctx, root, source, title) if sharded else []
    wheel = ctx.actions.declare_directory(ctx.label.name)
    run_step(
        ctx,
        ctx.executable._native,
        "wheel",
        source.spec | _build_settings(ctx) | {"objects": [file.path for file in objects], "output": wheel.path},
        source.inputs + objects,
        [wheel],
        memory_mb = ctx.attr.memory_mb,
        mnemonic = "BuildWheel",
        progress_message = "Building the wheel of " + title,
    )
    installed = [wheel]
    if ctx.attr.source_in_image:
        installed.append(ctx.actions.declare_file(ctx.label.name + ".source.tar"))
        run_step(
            ctx,
            ctx.executable._native,
            "source",
            source.spec | {"folder": ctx.attr.source_in_image, "output": installed[-1].path},
            source.inputs,
            installed[-1:],
            mnemonic = "PatchSource",
            progress_message = "Patching " + title,
        )
    return [DefaultInfo(files = depset(installed))]

source_wheel = rule(
    doc = "One build of a stack's plan. The attributes follow package.yaml.",
    implementation = _source_wheel_impl,
    attrs = {
        "archive": attr.label(allow_single_file = True),
        "env": attr.string_dict(),
        "env_flags": attr.label_keyed_string_dict(providers = [BuildSettingInfo]),
        "files": attr.label_list(allow_files = True),
        "memory_mb": attr.int(mandatory = True),
        "origin": attr.string(doc = "What errors tell the user to edit.", mandatory = True),
        "patches": attr.label_list(allow_files = True),
        "prepare": attr.string_list(),
        "root": attr.label_list(providers = [LockedFileInfo]),
        "shards": attr.int(),
        "source_folder": attr.string(),
        "source_in_image": attr.string(),
        "srcs": attr.label_list(doc = "The files of `source_folder`.", allow_files = True),
        "unsharded": attr.string_list(),
        "_native": program("native_action"),
        "_shard": program("shard_action"),
        "_sharded": attr.label(default = "//third_party:sharded"),
    },
)
