"""The rules that turn layers into an image."""

load(":actions.bzl", "paths_of", "program", "run_step")
load(":layers.bzl", "listings_of")
load(":providers/base_image_info.bzl", "BaseImageInfo")
load(":providers/image_info.bzl", "ImageInfo")
load(":providers/layer_info.bzl", "LayerInfo")

visibility("//...")

PARTS = attr.label(doc = "The image.", providers = [ImageInfo])

def _check_layers(ctx):
    """Returns a file that exists only if the layers fit together."""
    output = ctx.actions.declare_file(ctx.label.name + "/checked")
    listings = listings_of(ctx.attr.layers)
    used_patterns = [file for layer in ctx.attr.layers for file in layer[LayerInfo].used_patterns]
    run_step(
        ctx,
        ctx.attr._layer,
        "check",
        {
            "listings": listings.spec,
            "output": output.path,
            "prune_patterns": ctx.attr.prune_patterns,
            "stack_file": ctx.attr.stack_file,
            "top": ctx.attr.layers[-1][LayerInfo].listings["top"].path,
            "used_patterns": paths_of(used_patterns),
        },
        listings.files + used_patterns,
        [output],
        mnemonic = "CheckLayers",
        progress_message = "Checking that no two packages of {} own one path".format(ctx.attr.image),
    )
    return output

def _image_parts_impl(ctx):
    layers = [each for target in ctx.attr.layers for each in target[LayerInfo].blobs]
    base_config = [ctx.attr.base[BaseImageInfo].config] if ctx.attr.base else []
    config, manifest, description = [ctx.actions.declare_file("{}/{}.json".format(ctx.label.name, name)) for name in ("config", "manifest", "image")]
    outputs = {"config": config, "digest": ctx.actions.declare_file(ctx.attr.image + ".digest"), "manifest": manifest}
    descriptors = [layer.descriptor for layer in layers]
    run_step(
        ctx,
        ctx.attr._oci,
        "manifest",
        {
            "base_config": base_config[0].path if base_config else None,
            "config": json.decode(ctx.attr.config),
            "descriptors": paths_of(descriptors),
            "outputs": paths_of(outputs),
        },
        descriptors + base_config + [_check_layers(ctx)],
        outputs.values(),
        mnemonic = "ImageManifest",
        progress_message = "Writing the manifest of " + ctx.attr.image,
    )

    def describe(path):
        described = [{"blob": getattr(layer.blob, path), "descriptor": getattr(layer.descriptor, path)} for layer in layers]
        return {"config": getattr(config, path), "layers": described, "manifest": getattr(manifest, path), "name": ctx.attr.image}

    ctx.actions.write(description, json.encode(describe("short_path")))
    files = [manifest, config] + descriptors + [layer.blob for layer in layers]
    return [
        DefaultInfo(files = depset([description]), runfiles = ctx.runfiles(files)),
        ImageInfo(config = config, description = describe("path"), digest = outputs["digest"], files = files, name = ctx.attr.image, notice = ctx.attr.notice),
    ]

image_parts = rule(
    doc = "An image's layers, configuration and manifest. Its output is a description that commands and tests read.",
    implementation = _image_parts_impl,
    attrs = {
        "base": attr.label(doc = "The base image, if there is one.", providers = [BaseImageInfo]),
        "config": attr.string(doc = "What the stack sets of the OCI configuration, as JSON.", mandatory = True),
        "image": attr.string(doc = "The image's name.", mandatory = True),
        "layers": attr.label_list(doc = "Bottom first. The last is a `top_layer`.", providers = [LayerInfo]),
        "notice": attr.string(doc = "The stack's `notice`."),
        "prune_patterns": attr.string_list(doc = "The stack's own `prune` patterns, each of which must match a file."),
        "stack_file": attr.string(doc = "The file that errors tell the user to edit."),
        "_layer": program("layer"),
        "_oci": program("oci"),
    },
)

def _with_notice(ctx, image, file):
    if image.notice:
        # An action's output would be lost whenever the image comes from a cache.
        print("//{}:{}: {}".format(ctx.label.package, image.name, image.notice))  # buildifier: disable=print
    return [DefaultInfo(files = depset([file]))]

def _image_digest_impl(ctx):
    image = ctx.attr.parts[ImageInfo]
    return _with_notice(ctx, image, image.digest)

image_digest = rule(
    doc = "The digest of an image's manifest. With a warm remote cache it needs no layer.",
    implementation = _image_digest_impl,
    attrs = {"parts": PARTS},
)

def _image_layout_impl(ctx):
    image = ctx.attr.parts[ImageInfo]
    layout = ctx.actions.declare_directory(ctx.label.name)
    run_step(
        ctx,
        ctx.attr._oci,
        "layout",
        {"image": image.description, "output": layout.path},
        image.files,
        [layout],
        # It only links blobs that the caches already hold.
        requirements = {"no-cache": "1", "no-remote": "1"},
        mnemonic = "ImageLayout",
        progress_message = "Writing the OCI layout of " + image.name,
    )
    return _with_notice(ctx, image, layout)

image_layout = rule(
    doc = "An image as an OCI layout.",
    implementation = _image_layout_impl,
    attrs = {"parts": PARTS, "_oci": program("oci")},
)
