"""An image's bill of materials."""

load(":actions.bzl", "paths_of", "program", "run_step")
load(":assembly.bzl", "PARTS")
load(":providers/image_info.bzl", "ImageInfo")

visibility("//...")

def _image_sbom_impl(ctx):
    digest = ctx.attr.parts[ImageInfo].digest
    built = {name: target[DefaultInfo].files.to_list()[0] for target, name in ctx.attr.built.items()}
    output = ctx.actions.declare_file(ctx.label.name + ".json")
    run_step(
        ctx,
        ctx.attr._oci,
        "sbom",
        {"digest": digest.path, "materials": json.decode(ctx.attr.materials), "output": output.path, "outputs": paths_of(built)},
        [digest] + built.values(),
        [output],
        mnemonic = "ImageSbom",
        progress_message = "Writing %{output}",
    )
    return [DefaultInfo(files = depset([output]))]

image_sbom = rule(
    doc = "An image's bill of materials, in CycloneDX.",
    implementation = _image_sbom_impl,
    attrs = {
        "built": attr.label_keyed_string_dict(doc = "The image's native builds, each with its package's name."),
        "materials": attr.string(doc = "What the lock and the recipes say of its packages, as JSON.", mandatory = True),
        "parts": PARTS,
        "_oci": program("oci"),
    },
)
