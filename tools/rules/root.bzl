"""The file systems that builds and images start from."""

load(":actions.bzl", "paths_of")
load(":providers/base_image_info.bzl", "BaseImageInfo")
load(":providers/build_root_info.bzl", "BuildRootInfo")
load(":providers/locked_file_info.bzl", "LockedFileInfo")

visibility("//...")

def _base_image_impl(ctx):
    blobs = [ctx.files.blobs[index] for index in ctx.attr.order]
    return [DefaultInfo(files = depset([ctx.file.config] + blobs)), BaseImageInfo(blobs = blobs, config = ctx.file.config)]

base_image = rule(
    doc = "The downloaded parts of a stack's `base`.",
    implementation = _base_image_impl,
    attrs = {
        "blobs": attr.label_list(doc = "Each of its layers, once.", providers = [LockedFileInfo]),
        "config": attr.label(doc = "Its OCI configuration.", allow_single_file = True),
        "order": attr.int_list(doc = "Indexes into `blobs`, bottom first. A layer may occur twice."),
    },
)

BASE_ATTRIBUTES = {
    "base": attr.label(doc = "The base image, if there is one.", providers = [BaseImageInfo]),
    "python": attr.string_dict(doc = "Where Python is installed."),
    "replaced": attr.string_list(doc = "The base's Python packages that give way to ours."),
}

def base_spec(ctx):
    """The part of a spec that describes the base, for a rule that has BASE_ATTRIBUTES."""
    base = ctx.attr.base[BaseImageInfo] if ctx.attr.base else None
    return base and {"blobs": paths_of(base.blobs), "config": base.config.path, "replaced": ctx.attr.replaced}

def _build_root_impl(ctx):
    packages = [target[LockedFileInfo] for target in ctx.attr.packages]
    spec = ctx.actions.declare_file(ctx.label.name + ".json")
    ctx.actions.write(spec, json.encode({
        "base": base_spec(ctx),
        "packages": [{"path": package.file.path, "sha256": package.sha256} for package in packages],
        "python": ctx.attr.python,
    }))
    files = depset([spec] + ctx.files.packages + ctx.files.base)
    return [DefaultInfo(files = files), BuildRootInfo(files = files, spec = spec)]

build_root = rule(
    doc = "The compilers and libraries of a native build. Each machine unpacks them once, into its store.",
    implementation = _build_root_impl,
    attrs = BASE_ATTRIBUTES | {
        "packages": attr.label_list(doc = "Its debs, conda packages and wheels.", providers = [LockedFileInfo]),
    },
)
