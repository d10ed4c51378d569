"""Defines BaseImageInfo."""

visibility("//...")

BaseImageInfo = provider(
    doc = "The image that a stack starts from.",
    fields = {
        "blobs": "The Files of its layers, bottom first.",
        "config": "The File of its OCI configuration.",
    },
)
