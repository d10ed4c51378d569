"""An image as the single file that Enroot or Apptainer runs."""

load(":actions.bzl", "program", "run_step")
load(":assembly.bzl", "PARTS")
load(":providers/image_info.bzl", "ImageInfo")

visibility("//...")

def _write(ctx, step, spec, inputs, **kwargs):
    output = ctx.actions.declare_file(ctx.label.name)
    run_step(
        ctx,
        ctx.attr._program,
        step,
        spec | {"output": output.path},
        inputs,
        [output],
        # The caches hold the layers already, and each edit would add a whole copy of the image.
        requirements = {"no-cache": "1", "no-remote": "1"},
        progress_message = "Writing %{output}",
        **kwargs
    )
    return [DefaultInfo(files = depset([output]))]

def _image_squashfs_impl(ctx):
    image = ctx.attr.parts[ImageInfo]
    spec = {"image": image.description, "mksquashfs": ctx.file._mksquashfs.path}
    return _write(ctx, "squashfs", spec, image.files + [ctx.file._mksquashfs] + ctx.files._libraries, jobs = 2, memory_mb = 512, mnemonic = "ImageSquashfs")

image_squashfs = rule(
    doc = "An image as a squashfs, with the files that Enroot and Apptainer read its settings from.",
    implementation = _image_squashfs_impl,
    attrs = {
        "parts": PARTS,
        "_libraries": attr.label(default = "@verlforge_squashfs//:libraries"),
        "_mksquashfs": attr.label(default = "@verlforge_squashfs//:bin/mksquashfs", allow_single_file = True),
        "_program": program("cluster"),
    },
)

def _image_sif_impl(ctx):
    digest, squashfs = ctx.attr.parts[ImageInfo].digest, ctx.file.squashfs
    return _write(ctx, "sif", {"digest": digest.path, "squashfs": squashfs.path}, [digest, squashfs], mnemonic = "ImageSif")

image_sif = rule(
    doc = "An image as a SIF file, for Apptainer.",
    implementation = _image_sif_impl,
    attrs = {
        "parts": PARTS,
        "squashfs": attr.label(doc = "Its `image_squashfs`.", allow_single_file = True, mandatory = True),
        "_program": program("cluster"),
    },
)
