"""An image's bill of materials and its provenance."""

load(":actions.bzl", "paths_of", "program", "run_step")
load(":assembly.bzl", "PARTS")
load(":providers/image_info.bzl", "ImageInfo")

visibility("//...")

def _write(ctx, step, spec, inputs, **kwargs):
    output = ctx.actions.declare_file(ctx.label.name + ".json")
    run_step(ctx, ctx.attr._program, step, spec | {"output": output.path}, inputs, [output], progress_message = "Writing %{output}", **kwargs)
    return [DefaultInfo(files = depset([output]))]

def _image_materials_impl(ctx):
    built = {name: target[DefaultInfo].files.to_list()[0] for target, name in ctx.attr.built.items()}
    spec = {"materials": json.decode(ctx.attr.materials), "outputs": paths_of(built)}
    return _write(ctx, "materials", spec, built.values(), mnemonic = "ImageMaterials")

image_materials = rule(
    doc = "What went into an image, with the hashes of its built packages. It reads no layer, so every push can afford it.",
    implementation = _image_materials_impl,
    attrs = {
        "built": attr.label_keyed_string_dict(doc = "The image's native builds, each with its package's name."),
        "materials": attr.string(doc = "What the lock and the recipes say of its packages, as JSON.", mandatory = True),
        "_program": program("oci"),
    },
)

_ATTRIBUTES = {
    "materials": attr.label(doc = "An `image_materials`.", allow_single_file = True, mandatory = True),
    "parts": PARTS,
    "_program": program("supply"),
}

def _image_sbom_impl(ctx):
    image, materials = ctx.attr.parts[ImageInfo], ctx.file.materials
    spec = {"image": image.description, "materials": materials.path}
    return _write(ctx, "sbom", spec, image.files + [materials], jobs = 2, memory_mb = 512, mnemonic = "ImageSbom")

image_sbom = rule(
    doc = "An image's bill of materials, in CycloneDX.",
    implementation = _image_sbom_impl,
    attrs = _ATTRIBUTES,
)

def _image_provenance_impl(ctx):
    digest, materials, state = ctx.attr.parts[ImageInfo].digest, ctx.file.materials, ctx.file.git_state
    spec = {"digest": digest.path, "git_state": state.path, "materials": materials.path}

    # It asks git about this machine's workspace.
    requirements = {"no-cache": "1", "no-remote": "1"}
    return _write(ctx, "provenance", spec, [digest, materials, state], mnemonic = "ImageProvenance", requirements = requirements)

image_provenance = rule(
    doc = "An image's provenance, in SLSA v1.",
    implementation = _image_provenance_impl,
    attrs = _ATTRIBUTES | {"git_state": attr.label(doc = "A file that names the workspace, and changes with its commit.", allow_single_file = True)},
)
