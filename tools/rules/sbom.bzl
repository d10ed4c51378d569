"""An image's bill of materials."""

load(":actions.bzl", "program", "run_step")
load(":base.bzl", "files_by_label")
load(":image_info.bzl", "ImageInfo")

visibility("//...")

def _image_sbom_impl(ctx):
    digest = ctx.attr.parts[ImageInfo].digest
    built = {label: files[0] for label, files in files_by_label(ctx.attr.built).items()}
    output = ctx.actions.declare_file(ctx.label.name + ".json")
    run_step(
        ctx,
        ctx.executable._sbom,
        "sbom",
        json.decode(ctx.attr.materials) | {
            "digest": digest.path,
            "output": output.path,
            "outputs": {label: file.path for label, file in built.items()},
        },
        [digest] + built.values(),
        [output],
        mnemonic = "ImageSbom",
        progress_message = "Writing %{output}",
    )
    return [DefaultInfo(files = depset([output]))]

image_sbom = rule(
    implementation = _image_sbom_impl,
    attrs = {
        "built": attr.label_keyed_string_dict(doc = "What is built from source, with its label in the plan."),
        "materials": attr.string(doc = "That part of the plan, as JSON.", mandatory = True),
        "parts": attr.label(providers = [ImageInfo]),
        "_sbom": program("sbom_action"),
    },
)
