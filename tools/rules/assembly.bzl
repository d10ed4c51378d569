"""The rules that turn layers into an image."""

load(":actions.bzl", "paths_of", "program", "run_step")
load(":layers.bzl", "layer_files", "listings_of", "with_accounts")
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
    by_role = [layer[LayerInfo].listings for layer in ctx.attr.layers]
    users = json.decode(ctx.attr.named_users)
    accounts = layer_files(with_accounts(ctx.attr.layers) if users.get("user") else [])
    own = [each["own"].path for each in by_role if "own" in each]
    run_step(
        ctx,
        ctx.attr._layer,
        "check",
        {
            "listings": listings.spec,
            "output": output.path,
            "prune_patterns": ctx.attr.prune_patterns,
            "stack_file": ctx.attr.stack_file,
            "top": [each["top"].path for each in by_role if "top" in each][0],
            "used_patterns": paths_of(used_patterns),
            "users": users | {"layers": accounts.spec, "listings": own} if users else None,
        },
        listings.files + used_patterns + accounts.files,
        [output],
        mnemonic = "CheckLayers",
        progress_message = "Checking that no two packages of {} own one path".format(ctx.attr.image),
    )
    return output

def _status_files(ctx, labels):
    """Bazel keeps the keys that start with STABLE_, and three of its own, apart from the rest."""
    texts = " ".join([label["text"] for label in labels.values()])
    for stable in ["{STABLE_", "{BUILD_EMBED_LABEL}", "{BUILD_HOST}", "{BUILD_USER}"]:
        texts = texts.replace(stable, "")
    return ([ctx.info_file] if labels else []) + ([ctx.version_file] if "{" in texts else [])

def _image_parts_impl(ctx):
    settings = json.decode(ctx.attr.config)
    stamped = json.decode(ctx.attr.stamped_labels) if ctx.attr.stamp else {}
    status_files = _status_files(ctx, stamped)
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
            "config": settings,
            "descriptors": paths_of(descriptors),
            "outputs": paths_of(outputs),
            "stamp": {"labels": stamped, "status_files": paths_of(status_files)} if stamped else None,
        },
        descriptors + base_config + status_files + [_check_layers(ctx)],
        outputs.values(),
        mnemonic = "ImageManifest",
        progress_message = "Writing the manifest of " + ctx.attr.image,
    )

    def describe(path):
        described = [{"blob": getattr(layer.blob, path), "descriptor": getattr(layer.descriptor, path)} for layer in layers]
        own = {"entrypoint": settings.get("Entrypoint") or [], "user": settings.get("User") or ""}
        return own | {"config": getattr(config, path), "layers": described, "manifest": getattr(manifest, path), "name": ctx.attr.image}

    ctx.actions.write(description, json.encode(describe("short_path")))
    for warning in ctx.attr.warnings:
        print("warning: " + warning)  # buildifier: disable=print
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
        "layers": attr.label_list(doc = "Bottom first. One is a `top_layer`.", providers = [LayerInfo]),
        "named_users": attr.string(doc = "The names of users that the image must know, as JSON.", default = "{}"),
        "notice": attr.string(doc = "The stack's `notice`."),
        "prune_patterns": attr.string_list(doc = "The stack's own `prune` patterns, each of which must match a file."),
        "stack_file": attr.string(doc = "The file that errors tell the user to edit."),
        "stamp": attr.bool(doc = "Whether the build has --stamp."),
        "stamped_labels": attr.string(doc = "The stack's `stamped_labels`, as JSON.", default = "{}"),
        "warnings": attr.string_list(doc = "What the stack probably does not mean. The build prints each one."),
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
