"""The rules that turn layers into an image."""

load(":actions.bzl", "program", "run_step")
load(":base.bzl", "base_inputs", "files_by_label")
load(":image_info.bzl", "ImageInfo", "describe_image", "image_files")
load(":layers.bzl", "image_layers")

visibility("//...")

def _image_parts_impl(ctx):
    plan = json.decode(ctx.attr.plan)
    files_of = files_by_label(ctx.attr.inputs)
    base = base_inputs(plan["base"], files_of)
    layers = image_layers(ctx, plan, files_of, base)
    outputs = {
        "config": ctx.actions.declare_file(ctx.label.name + "/config.json"),
        "digest": ctx.actions.declare_file(ctx.attr.image + ".digest"),
        "manifest": ctx.actions.declare_file(ctx.label.name + "/manifest.json"),
    }
    descriptors = [layer.descriptor for layer in layers]
    run_step(
        ctx,
        ctx.executable._image,
        "manifest",
        {
            "base_config": base.spec["config"] if base.spec else "",
            "config": plan["config"],
            "descriptors": [descriptor.path for descriptor in descriptors],
            "outputs": {role: file.path for role, file in outputs.items()},
        },
        descriptors + base.config,
        outputs.values(),
        mnemonic = "ImageManifest",
        progress_message = "Writing the manifest of " + ctx.attr.image,
    )
    image = ImageInfo(layers = layers, name = ctx.attr.image, notice = plan["notice"], **outputs)
    description = ctx.actions.declare_file(ctx.label.name + "/image.json")
    ctx.actions.write(description, json.encode(describe_image(image, lambda file: file.short_path)))
    return [image, DefaultInfo(files = depset([description]), runfiles = ctx.runfiles(image_files(image)))]

image_parts = rule(
    doc = "An image's layers and manifest. As data, it is a description for Python's BuiltImage.",
    implementation = _image_parts_impl,
    attrs = {
        "image": attr.string(mandatory = True),
        "inputs": attr.label_keyed_string_dict(doc = "Each target that the plan names, with its label there."),
        "plan": attr.string(doc = "The stack's plan, as JSON.", mandatory = True),
        "_image": program("image_action"),
        "_layer": program("layer_action"),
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
    implementation = _image_digest_impl,
    attrs = {"parts": attr.label(providers = [ImageInfo])},
)

def _image_layout_impl(ctx):
    image = ctx.attr.parts[ImageInfo]
    layout = ctx.actions.declare_directory(ctx.label.name)
    run_step(
        ctx,
        ctx.executable._image,
        "layout",
        {"image": describe_image(image, lambda file: file.path), "output": layout.path},
        image_files(image),
        [layout],
        # It only links blobs that the caches already hold.
        requirements = {"no-cache": "1", "no-remote": "1"},
        mnemonic = "ImageLayout",
        progress_message = "Laying out " + image.name,
    )
    return _with_notice(ctx, image, layout)

image_layout = rule(
    implementation = _image_layout_impl,
    attrs = {"parts": attr.label(providers = [ImageInfo]), "_image": program("image_action")},
)
