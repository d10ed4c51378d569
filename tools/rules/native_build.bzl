"""Builds a package from source in a root: in one action, or by record, shard and replay."""

load("@bazel_skylib//rules:common_settings.bzl", "BuildSettingInfo")
load(":actions.bzl", "paths_of", "program", "run_step")
load(":preflight.bzl", "empty_file_after")
load(":providers/build_root_info.bzl", "BuildRootInfo")
load(":providers/native_build_info.bzl", "NativeBuildInfo")
load(":providers/recipe_info.bzl", "RecipeInfo")

visibility("//...")

def _linked(ctx, name, file):
    """A source file's own path names its repository, which must stay out of the actions' keys."""
    link = ctx.actions.declare_file("{}/{}".format(ctx.label.name, name))
    ctx.actions.symlink(output = link, target_file = file)
    return link

def _in_workspace(ctx, patch):
    return patch[2:] if patch.startswith("//") else ctx.attr.origin.rpartition("/")[0] + "/" + patch

def _source(ctx, recipe):
    """Gives the `spec` of the source, and the `inputs` that it names."""
    folder = ctx.attr.source_folder + "/"
    sources = [name for name in recipe.files if name.startswith(folder)]
    files = recipe.files | {name: target[DefaultInfo].files.to_list()[0] for target, name in ctx.attr.stack_patches.items()}
    own = {name: _linked(ctx, "recipe/" + name.replace("//", "_workspace/"), files[name]) for name in depset(sources + ctx.attr.files + ctx.attr.patches).to_list()}
    copies = {"src/" + name.removeprefix(folder): own[name] for name in sources}
    copies |= {"files/" + name: own[name] for name in ctx.attr.files}
    copies |= {"files/" + file.basename: file for file in ctx.files.downloads}
    archives = {"src": _linked(ctx, file.basename, file) if file.is_source else file for file in ctx.files.archive}
    archives |= {"sources/" + name: target[DefaultInfo].files.to_list()[0] for target, name in ctx.attr.sources.items()}
    return struct(
        spec = {
            "archives": paths_of(archives),
            "copies": paths_of(copies),
            "edits": json.decode(ctx.attr.edits),
            "origin": ctx.attr.origin,
            "patches": [{"name": _in_workspace(ctx, name), "path": own[name].path} for name in ctx.attr.patches],
            "root_folder": ctx.attr.root_folder,
        },
        inputs = own.values() + archives.values() + ctx.files.downloads,
    )

def _patterns(ctx):
    return {"must_match": not ctx.attr.optional_patterns, "texts": ctx.attr.pass_through} if ctx.attr.pass_through else None

def _split(ctx, build, inputs, title):
    """Gives the parts of the source by name. An edit leaves those that it does not reach as they were."""
    parts = {part: ctx.actions.declare_file("{}/{}.tar.zst".format(ctx.label.name, part)) for part in ("skeleton", "compiled", "python")}
    root = ctx.attr.root[BuildRootInfo].files.to_list()
    kinds = [] if ctx.attr.root_folder else ["conda", "whl"] + ([] if ctx.attr.patches else ["deb"])
    unused = {file: None for file in root if file.extension in kinds and file not in ctx.files.downloads}
    run_step(
        ctx,
        ctx.attr._native,
        "split",
        {"patterns": _patterns(ctx), "root": build["root"], "source": build["source"]} | paths_of(parts),
        [file for file in inputs.to_list() if file not in unused],
        parts.values(),
        mnemonic = "SplitSource",
        progress_message = "Splitting the source of " + title,
    )
    return parts

def _record(ctx, build, inputs, parts, bytecode, bundles, title):
    step, spec, outputs = "record", {"bundles": paths_of(bundles)}, bundles
    if parts:
        recording = ctx.actions.declare_file(ctx.label.name + "/recording.tar")
        step, spec, outputs = "record_skeleton", {"output": recording.path, "skeleton": parts["skeleton"].path, "bytecode": bytecode.path}, [recording, bytecode]
        run_step(
            ctx,
            ctx.attr._native,
            "fill_bundles",
            {"bundles": paths_of(bundles), "compiled": parts["compiled"].path, "origin": ctx.attr.origin, "recording": recording.path},
            [recording, parts["compiled"]],
            bundles,
            mnemonic = "FillBundles",
            progress_message = "Filling the bundles of " + title,
        )
    run_step(
        ctx,
        ctx.attr._native,
        step,
        {"build": build} | spec,
        [parts["skeleton"]] if parts else [],
        outputs,
        [inputs],
        memory_mb = ctx.attr.memory_mb,
        jobs = ctx.attr.record_jobs,
        in_worker = False,
        mnemonic = "RecordBuild",
        progress_message = "Recording the build of " + title,
    )

def _compile_in_shards(ctx, build, inputs, parts, bytecode, title):
    """Returns each shard's objects. A bundle that comes out the same is not compiled again."""
    root = ctx.attr.root[BuildRootInfo]
    stems = ["{}/shards/{}".format(ctx.label.name, number) for number in range(ctx.attr.shards)]
    bundles = [ctx.actions.declare_file(stem + ".bundle.tar") for stem in stems]
    objects = [ctx.actions.declare_file(stem + ".objects.tar") for stem in stems]
    _record(ctx, build, inputs, parts, bytecode, bundles, title)
    for number, (bundle, output) in enumerate(zip(bundles, objects)):
        run_step(
            ctx,
            ctx.attr._shard,
            "compile",
            {"bundle": bundle.path, "origin": ctx.attr.origin, "output": output.path, "root": root.spec.path},
            [bundle],
            [output],
            [root.files],
            memory_mb = ctx.attr.memory_mb,
            mnemonic = "CompileShard",
            progress_message = "Compiling {}, shard {} of {}".format(title, number + 1, len(bundles)),
        )
    return objects

def _build(ctx):
    """Gives the spec of the build, and a depset of the files that it names."""
    recipe = ctx.attr.recipe[RecipeInfo] if ctx.attr.recipe else RecipeInfo(env = {}, files = {})
    root, source = ctx.attr.root[BuildRootInfo], _source(ctx, recipe)
    inputs = depset(source.inputs, transitive = [root.files])
    build = {
        "env": ctx.attr.env | recipe.env,
        "install": ctx.attr.install,
        "prepare": ctx.attr.prepare,
        "record_jobs": ctx.attr.record_jobs,
        "root": root.spec.path,
        "source": source.spec,
        "unsharded": ctx.attr.unsharded,
    }
    return build, inputs

def _title(ctx):
    return ctx.attr.origin.removesuffix("/package.yaml")

def _package(ctx, build, inputs, parts, bytecode, objects, title):
    """Returns the wheel's folder, or the archive of what `build.install` installed."""
    built = ctx.actions.declare_file(ctx.label.name + "/files.tar") if ctx.attr.install else ctx.actions.declare_directory(ctx.label.name + "/wheel")
    output, sources = built, parts.values()
    if parts and not ctx.attr.install:
        output, sources = ctx.actions.declare_directory(ctx.label.name + "/draft"), [parts["skeleton"], parts["compiled"]]
        run_step(
            ctx,
            ctx.attr._native,
            "fill_wheel",
            {"draft": output.path, "origin": ctx.attr.origin, "output": built.path, "python": parts["python"].path},
            [output, parts["python"]],
            [built],
            mnemonic = "FillWheel",
            progress_message = "Adding the Python files of " + title,
        )
    run_step(
        ctx,
        ctx.attr._native,
        "build_parts" if parts else "files" if ctx.attr.install else "wheel",
        {"build": build, "objects": paths_of(objects), "output": output.path} | ({"bytecode": bytecode and bytecode.path, "parts": paths_of(sources)} if parts else {}),
        objects + sources + ([bytecode] if bytecode else []),
        [output],
        [inputs],
        memory_mb = ctx.attr.memory_mb,
        jobs = ctx.attr.record_jobs if objects else 1,
        in_worker = False,
        mnemonic = "BuildFiles" if ctx.attr.install else "BuildWheel",
        progress_message = "Building " + title,
    )
    return built

def _native_build_impl(ctx):
    build, inputs = _build(ctx)
    title, name = _title(ctx), ctx.label.name

    # The shards wait for the recording, so their keys need no gate.
    gate = empty_file_after(ctx, name + "/gate", ctx.files.waits_for if ctx.attr._gated[BuildSettingInfo].value else [])
    spec, reads, parts = build, depset([gate], transitive = [inputs]), {}
    sharded = ctx.attr._sharded[BuildSettingInfo].value
    if ctx.attr.pass_through and sharded:
        parts = _split(ctx, build, reads, title)

        # Not even the name of a patch may reach the keys of the later actions.
        spec = build | {"source": {"archives": {}, "copies": {}, "edits": [], "origin": ctx.attr.origin, "patches": [], "root_folder": ""}}
        reads = ctx.attr.root[BuildRootInfo].files
    bytecode = ctx.actions.declare_file(name + "/bytecode.tar.zst") if parts and ctx.attr.shards else None
    objects = _compile_in_shards(ctx, spec, reads, parts, bytecode, title) if ctx.attr.shards and sharded else []
    built = _package(ctx, spec, reads, parts, bytecode, objects, title)
    outputs = [built]
    if ctx.attr.source_in_image:
        outputs.append(ctx.actions.declare_file(name + "/source.tar"))
        run_step(
            ctx,
            ctx.attr._native,
            "source",
            {"folder": ctx.attr.source_in_image, "output": outputs[-1].path, "root": build["root"], "source": build["source"]},
            [],
            outputs[-1:],
            [inputs],
            mnemonic = "PatchSource",
            progress_message = "Patching " + title,
        )
    return [DefaultInfo(files = depset(outputs)), NativeBuildInfo(inputs = inputs, spec = build)]

_BUILD_ATTRIBUTES = {
    "archive": attr.label(doc = "The sdist, git tree, project or local checkout.", allow_single_file = True),
    "downloads": attr.label_list(doc = "The files of `build.downloads`."),
    "edits": attr.string(doc = "The recipe's `edits`, as JSON.", default = "[]"),
    "env": attr.string_dict(doc = "`build.env`, with its variables expanded."),
    "files": attr.string_list(doc = "`build.files`."),
    "install": attr.string_list(doc = "`build.install`."),
    "optional_patterns": attr.bool(doc = "Whether a pattern of `pass_through` may match nothing, as in a local checkout."),
    "memory_mb": attr.int(doc = "The memory to reserve for each job.", mandatory = True),
    "origin": attr.string(doc = "The file that errors tell the user to edit.", mandatory = True),
    "pass_through": attr.string_list(doc = "`build.pass_through`."),
    "patches": attr.string_list(doc = "The recipe's `patches`."),
    "prepare": attr.string_list(doc = "`build.prepare`."),
    "recipe": attr.label(doc = "The package's folder. An sdist with no recipe has none.", providers = [RecipeInfo]),
    "record_jobs": attr.int(doc = "`build.record_jobs`.", default = 1),
    "root": attr.label(doc = "The root in which it is built.", providers = [BuildRootInfo], mandatory = True),
    "root_folder": attr.string(doc = "`source.root_folder`."),
    "shards": attr.int(doc = "`build.shards`."),
    "source_folder": attr.string(doc = "`source.folder`."),
    "source_in_image": attr.string(doc = "The recipe's `source_in_image`."),
    "sources": attr.label_keyed_string_dict(doc = "Each archive of `build.sources`, with its name."),
    "stack_patches": attr.label_keyed_string_dict(doc = "The patches that a stack adds, each with its entry in `patches`.", allow_files = True),
    "unsharded": attr.string_list(doc = "`build.unsharded`."),
}

native_build = rule(
    doc = "Builds one package from source, for all images with the same recipe, root and architectures.",
    implementation = _native_build_impl,
    attrs = _BUILD_ATTRIBUTES | {
        "waits_for": attr.label_list(doc = "What must be built before it compiles. That is in no action's key."),
        "_gated": attr.label(default = ":preflight"),
        "_native": program("native"),
        "_shard": program("shard"),
        "_sharded": attr.label(default = "//third_party:sharded"),
    },
)

def _source_check_impl(ctx):
    build, inputs = _build(ctx)
    output = ctx.actions.declare_file(ctx.label.name + "/requirements.json")
    run_step(
        ctx,
        ctx.attr._preflight,
        "source",
        {"build": build, "output": output.path, "patterns": _patterns(ctx)},
        [],
        [output],
        [inputs],
        memory_mb = ctx.attr.memory_mb,
        mnemonic = "CheckSource",
        progress_message = "Checking " + _title(ctx),
    )
    return [DefaultInfo(files = depset([output]))]

source_check = rule(
    doc = "Runs the build that has the same attributes until it would compile, and lists the package's requirements.",
    implementation = _source_check_impl,
    attrs = _BUILD_ATTRIBUTES | {"_preflight": program("preflight")},
)
