"""The rules that make the layers of a stack's `copy` and `run`."""

load(":actions.bzl", "paths_of", "program")
load(":layers.bzl", "BELOW", "layer_files", "layer_providers", "listings_of", "pack_layer", "with_accounts")
load(":providers/base_image_info.bzl", "BaseImageInfo")

visibility("//...")

def _name_in_package(file):
    path = file.short_path.split("/", 2)[2] if file.short_path.startswith("../") else file.short_path
    return path.removeprefix(file.owner.package + "/")

def _copied(ctx, settings, where):
    source, is_packed = ctx.attr.sources[settings.pop("source")], settings.pop("is_packed")
    files = source[DefaultInfo].files.to_list()
    if is_packed:
        return settings | {"archive": files[0].path, "where": where}
    outputs = {}
    for file in files:
        name = _name_in_package(file)
        if outputs.setdefault(name, file.path) != file.path:
            fail("\nerror: {}: {} has two files named {}.\nFix: copy their targets one by one.".format(where, source.label, name))
    return settings | {"file_name": files[0].basename if files else "", "outputs": outputs, "where": where}

def _copy_layer_impl(ctx):
    listings = listings_of(ctx.attr.below).files
    layers = layer_files(with_accounts(ctx.attr.below) if ctx.attr.named_owners else [])
    layer = pack_layer(
        ctx,
        "copy",
        "copy",
        {
            "copies": [_copied(ctx, settings, where) for settings, where in zip(json.decode(ctx.attr.settings), ctx.attr.positions)],
            "layers": layers.spec,
            "listings": paths_of(listings),
            "named_owners": ctx.attr.named_owners,
        },
        ctx.files.sources + listings + layers.files,
        mnemonic = "CopyLayer",
        progress_message = "Packing the copied files",
    )
    return layer_providers(layer, {"own": layer.listing})

copy_layer = rule(
    doc = "The files and folders of a stack's `copy`.",
    implementation = _copy_layer_impl,
    attrs = BELOW | {
        "named_owners": attr.string_list(doc = "The owners that are given by name."),
        "positions": attr.string_list(doc = "The line of each copy, for errors."),
        "settings": attr.string(doc = "Each copy's destination, source, mode and owner, as a JSON list."),
        "sources": attr.label_list(doc = "Targets, and archives of the workspace's files.", allow_files = True),
        "_layer": program("layer"),
    },
)

def _run_layer_impl(ctx):
    listings, layers = listings_of(ctx.attr.below).files, layer_files(ctx.attr.below)
    base_config = [ctx.attr.base[BaseImageInfo].config] if ctx.attr.base else []
    layer = pack_layer(
        ctx,
        "run",
        "run",
        json.decode(ctx.attr.settings) | {
            "base_config": base_config[0].path if base_config else None,
            "layers": layers.spec,
            "listings": paths_of(listings),
        },
        listings + layers.files + base_config,
        mnemonic = "RunStep",
        # Bazel prints this when the step fails. It is not in the key, so moving the line is free.
        progress_message = "Running the step at " + ctx.attr.position,
    )
    return layer_providers(layer, {"own": layer.listing})

run_layer = rule(
    doc = "What one command of a stack's `run` changes.",
    implementation = _run_layer_impl,
    attrs = BELOW | {
        "base": attr.label(doc = "The base image, if there is one.", providers = [BaseImageInfo]),
        "position": attr.string(doc = "The step's file and line."),
        "settings": attr.string(doc = "The command, its user, its folder and its variables, as JSON."),
        "_layer": program("step"),
    },
)
