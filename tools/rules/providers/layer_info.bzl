"""Defines LayerInfo."""

visibility("//...")

LayerInfo = provider(
    doc = "One layer of an image, or all layers of a base image.",
    fields = {
        "blobs": "A list of structs with the Files `blob` and `descriptor`, bottom first.",
        "listings": "The Files that list its paths, by role: base, replaced, system, dpkg, python, top, or own for `copy` and `run`.",
        "used_patterns": "A list of the Files that say which `prune` patterns matched.",
    },
)
