"""What other rules may know of an image."""

visibility("//...")

ImageInfo = provider(
    doc = "An image as separate files, so that each user asks only for those that it needs.",
    fields = {
        "config": "The File of the OCI configuration.",
        "digest": "The File that holds the manifest's digest.",
        "layers": "Bottom first: structs of the Files blob and descriptor.",
        "manifest": "The File of the OCI manifest.",
        "name": "The image's name.",
        "notice": "The limit that the build must print, if any.",
    },
)

def image_files(image):
    """The files that running or sending an image needs."""
    return [image.manifest, image.config] + [f for layer in image.layers for f in (layer.blob, layer.descriptor)]

def describe_image(image, path_of):
    """The fields of Python's BuiltImage. `path_of` gives the path that a File will have."""
    return {
        "config": path_of(image.config),
        "layers": [{"blob": path_of(layer.blob), "descriptor": path_of(layer.descriptor)} for layer in image.layers],
        "manifest": path_of(image.manifest),
        "name": image.name,
    }
