"""Builds a package from source in a root: in one action, or by record, shard and replay."""

load("@bazel_skylib//rules:common_settings.bzl", "BuildSettingInfo")
load(":actions.bzl", "program", "run_step")
load(":base.bzl", "base_inputs", "files_by_label")
load(":fetch.bzl", "LockedFileInfo")

visibility("//...")

def _root(ctx):
    """What every step needs: the part of its spec, and its inputs."""
    packages = [target[LockedFileInfo] for target in ctx.attr.root]
    base = base_inputs(json.decode(ctx.attr.base), files_by_label(ctx.attr.base_files))
    return struct(
        spec = {
            "base": base.spec,
            "origin": ctx.attr.origin,
            "python": ctx.attr.python,
            "root": [{"path": p.file.path, "sha256": p.sha256} for p in packages],
        },
        inputs = [package.file for package in packages] + base.config + base.blobs,
    )

def _source(ctx, root):
    """The same, for the steps that also need the source."""
    copies = {"src" + file.owner.name.removeprefix(ctx.attr.source_folder): file for file in ctx.files.srcs}
    copies |= {"files/" + (file.owner.name if file.is_source else file.basename): file for file in ctx.files.files}
    archives = {"src": file for file in ctx.files.archive}
    archives |= {"sources/" + name: files[0] for name, files in files_by_label(ctx.attr.sources).items()}
    return struct(
        spec = root.spec | {
            "archives": {folder: file.path for folder, file in archives.items()},
            "copies": {name: file.path for name, file in copies.items()},
            "edits": json.decode(ctx.attr.edits),
            "patches": [patch.path for patch in ctx.files.patches],
            "root_folder": ctx.attr.root_folder,
        },
        inputs = root.inputs + archives.values() + ctx.files.patches + copies.values(),
    )

def _build_settings(ctx):
    env = dict(ctx.attr.env)
    for flag, variable in ctx.attr.env_flags.items():
        value = flag[BuildSettingInfo].value
        env[variable] = ",".join(value) if type(value) == "list" else str(value)
    return {"env": env, "install": ctx.attr.install, "prepare": ctx.attr.prepare, "record_jobs": ctx.attr.record_jobs, "unsharded": ctx.attr.unsharded}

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
        jobs = ctx.attr.record_jobs,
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

def _source_package_impl(ctx):
    root = _root(ctx)
    source = _source(ctx, root)
    title = ctx.attr.origin.removesuffix("/package.yaml")
    sharded = ctx.attr.shards and ctx.attr._sharded[BuildSettingInfo].value
    objects = _compile_in_shards(ctx, root, source, title) if sharded else []
    built = ctx.actions.declare_file(ctx.label.name + ".tar") if ctx.attr.install else ctx.actions.declare_directory(ctx.label.name)
    run_step(
        ctx,
        ctx.executable._native,
        "files" if ctx.attr.install else "wheel",
        source.spec | _build_settings(ctx) | {"objects": [file.path for file in objects], "output": built.path},
        source.inputs + objects,
        [built],
        memory_mb = ctx.attr.memory_mb,
        jobs = ctx.attr.record_jobs if sharded else 1,
        mnemonic = "BuildFiles" if ctx.attr.install else "BuildWheel",
        progress_message = "Building " + title,
    )
    installed = [built]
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

def _source_spec_impl(ctx):
    source = _source(ctx, _root(ctx))
    output = ctx.actions.declare_file(ctx.label.name + ".json")
    ctx.actions.write(output, json.encode(source.spec | _build_settings(ctx) | {"label": str(ctx.label), "vendor": ctx.attr.vendor}))
    return [DefaultInfo(files = depset([output]), runfiles = ctx.runfiles(source.inputs))]

_ATTRIBUTES = {
    "archive": attr.label(allow_single_file = True),
    "base": attr.string(doc = "The plan's base image, as JSON.", mandatory = True),
    "base_files": attr.label_keyed_string_dict(doc = "Its files, each with its label in the plan."),
    "edits": attr.string(doc = "As JSON.", default = "[]"),
    "env": attr.string_dict(),
    "env_flags": attr.label_keyed_string_dict(providers = [BuildSettingInfo]),
    "files": attr.label_list(allow_files = True),
    "install": attr.string_list(),
    "memory_mb": attr.int(mandatory = True),
    "origin": attr.string(doc = "What errors tell the user to edit.", mandatory = True),
    "patches": attr.label_list(allow_files = True),
    "prepare": attr.string_list(),
    "python": attr.string_dict(doc = "The fields of PythonLayout."),
    "record_jobs": attr.int(mandatory = True),
    "root": attr.label_list(providers = [LockedFileInfo]),
    "root_folder": attr.string(),
    "shards": attr.int(),
    "source_folder": attr.string(),
    "source_in_image": attr.string(),
    "sources": attr.label_keyed_string_dict(doc = "Each archive of `build.sources`, with its name."),
    "srcs": attr.label_list(doc = "The files of `source_folder`.", allow_files = True),
    "unsharded": attr.string_list(),
    "_native": program("native_action"),
    "_shard": program("shard_action"),
    "_sharded": attr.label(default = "//third_party:sharded"),
}

source_package = rule(
    doc = "One build of a stack's plan. The attributes follow package.yaml.",
    implementation = _source_package_impl,
    attrs = _ATTRIBUTES,
)

source_spec = rule(
    doc = "What that build starts from, for the commands that open it. Nothing is compiled.",
    implementation = _source_spec_impl,
    attrs = _ATTRIBUTES | {"vendor": attr.string()},
)
