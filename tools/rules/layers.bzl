"""The rules that make an image's layers."""

load(":actions.bzl", "paths_of", "program", "run_step")
load(":providers/base_image_info.bzl", "BaseImageInfo")
load(":providers/build_root_info.bzl", "BuildRootInfo")
load(":providers/layer_info.bzl", "LayerInfo")
load(":root.bzl", "BASE_ATTRIBUTES", "base_spec")

visibility("//...")

_PROGRAM = {"_layer": program("layer")}
BELOW = {"below": attr.label_list(doc = "The layers under this one, bottom first.", providers = [LayerInfo])}

def _output(ctx, name):
    return ctx.actions.declare_file("{}/{}".format(ctx.label.name, name))

def pack_layer(ctx, name, step, spec, inputs, more_outputs = [], **kwargs):
    """Runs one step of the rule's `_layer` program, and gives the layer's three files."""
    outputs = {"blob": _output(ctx, "layer.tar.gz"), "descriptor": _output(ctx, "descriptor.json"), "listing": _output(ctx, "files.jsonl")}
    run_step(ctx, ctx.attr._layer, step, spec | {"name": name, "outputs": paths_of(outputs)}, inputs, outputs.values() + more_outputs, **kwargs)
    return struct(**outputs)

def layer_providers(layer, listings, below = [], used_patterns = []):
    """Gives what a layer's rule returns."""
    return [DefaultInfo(files = depset([layer.blob])), LayerInfo(blobs = below + [layer], listings = listings, used_patterns = used_patterns)]

def layer_files(layers):
    """Gives the `spec` from which these layers can be unpacked, and its `files`."""
    blobs = [each for target in layers for each in target[LayerInfo].blobs]
    return struct(
        spec = [{"blob": each.blob.path, "descriptor": each.descriptor.path} for each in blobs],
        files = [file for each in blobs for file in (each.blob, each.descriptor)],
    )

def with_accounts(layers):
    """Leaves out the layers of Python packages, which are large and hold no /etc/passwd."""
    return [layer for layer in layers if "python" not in layer[LayerInfo].listings]

def listings_of(layers):
    """Gives the `spec` that names these layers' file lists by role, and those `files`."""
    found = [layer[LayerInfo].listings for layer in layers]
    by_role = {role: [each[role] for each in found if role in each] for role in ["base", "replaced", "system", "dpkg", "python"]}
    return struct(spec = {role: paths_of(files) for role, files in by_role.items()}, files = [file for each in found for file in each.values()])

def _package_layer_impl(ctx):
    used_patterns = _output(ctx, "pruned.json")
    packages = [
        settings | {"paths": paths_of(target[DefaultInfo].files.to_list())}
        for target, settings in zip(ctx.attr.packages, json.decode(ctx.attr.settings))
    ]
    root = ctx.attr.bytecode_root[BuildRootInfo] if ctx.attr.bytecode_root else None
    layer = pack_layer(
        ctx,
        ctx.attr.title,
        "packages",
        {"bytecode_root": root and root.spec.path, "packages": packages, "python": ctx.attr.python, "used_patterns": used_patterns.path},
        ctx.files.packages + ctx.files.bytecode_root,
        [used_patterns],
        mnemonic = "PackLayer",
        progress_message = "Packing layer " + ctx.attr.title,
    )
    return layer_providers(layer, {"system" if ctx.attr.system else "python": layer.listing}, used_patterns = [used_patterns])

package_layer = rule(
    doc = "A layer of downloaded or built packages.",
    implementation = _package_layer_impl,
    attrs = _PROGRAM | {
        "bytecode_root": attr.label(doc = "A root with the image's Python, if that is not the version that verlforge runs on.", providers = [BuildRootInfo]),
        "packages": attr.label_list(doc = "Its `locked_file` and `native_build` targets."),
        "python": attr.string_dict(doc = "Where Python is installed."),
        "settings": attr.string(doc = "Each package's name and what is pruned from it, as a JSON list."),
        "system": attr.bool(doc = "Whether it lies under dpkg's layer."),
        "title": attr.string(doc = "The layer's name in the image's history."),
    },
)

def _base_layers_impl(ctx):
    blobs, listing, below = ctx.attr.base[BaseImageInfo].blobs, _output(ctx, "base.files.jsonl"), []
    for number, (blob, text) in enumerate(zip(blobs, ctx.attr.descriptors)):
        below.append(struct(blob = blob, descriptor = _output(ctx, "base-{}.descriptor.json".format(number))))
        ctx.actions.write(below[-1].descriptor, text)
    layer = pack_layer(
        ctx,
        "replaced",
        "whiteouts",
        {"base": base_spec(ctx), "base_listing": listing.path, "python": ctx.attr.python},
        blobs,
        [listing],
        mnemonic = "ReadBase",
        progress_message = "Reading the base image",
    )
    return layer_providers(layer, {"base": listing, "replaced": layer.listing}, below)

base_layers = rule(
    doc = "A base image's own layers, and one more that hides the packages which the stack replaces.",
    implementation = _base_layers_impl,
    attrs = _PROGRAM | BASE_ATTRIBUTES | {"descriptors": attr.string_list(doc = "The descriptor of each of the base's layers, as JSON.")},
)

def _dpkg_layer_impl(ctx):
    below = layer_files(ctx.attr.below)
    keys = {name: target[DefaultInfo].files.to_list()[0] for target, name in ctx.attr.keys.items()}
    layer = pack_layer(
        ctx,
        "dpkg",
        "system",
        {
            "apt_sources": [source | {"key": source["key"] and keys[source["key"]].path} for source in json.decode(ctx.attr.apt_sources)],
            "debs": paths_of(ctx.files.debs),
            "layers": below.spec,
        },
        ctx.files.debs + keys.values() + below.files,
        mnemonic = "ConfigureDebs",
        progress_message = "Configuring {} debs".format(len(ctx.files.debs)),
    )
    return layer_providers(layer, {"dpkg": layer.listing})

dpkg_layer = rule(
    doc = "What dpkg and the debs' scripts add to the unpacked debs.",
    implementation = _dpkg_layer_impl,
    attrs = _PROGRAM | BELOW | {
        "apt_sources": attr.string(doc = "The archives that the image's apt uses, as a JSON list.", default = "[]"),
        "debs": attr.label_list(doc = "The debs to configure."),
        "keys": attr.label_keyed_string_dict(doc = "The archives' keys, each with its name in `apt_sources`."),
    },
)

def _top_layer_impl(ctx):
    listings = listings_of(ctx.attr.below)
    spec = json.decode(ctx.attr.settings) | {"listings": listings.spec, "positions": json.decode(ctx.attr.positions)}
    layer = pack_layer(ctx, "top", "top", spec, listings.files, mnemonic = "TopLayer", progress_message = "Packing the top layer")
    return layer_providers(layer, {"top": layer.listing})

top_layer = rule(
    doc = "The stack's own files and links, and the folders whose owners or modes must be restored.",
    implementation = _top_layer_impl,
    attrs = _PROGRAM | BELOW | {
        "positions": attr.string(doc = "The line of each path, for errors, as JSON.", default = "{}"),
        "settings": attr.string(doc = "The files, links, working directory and PATH, as JSON."),
    },
)
