"""Defines ImageInfo."""

visibility("//...")

ImageInfo = provider(
    doc = "An image as separate files, so that each target asks only for those that it needs.",
    fields = {
        "config": "The File of the OCI configuration.",
        "description": "The image as Python's BuiltImage reads it in an action.",
        "digest": "The File that holds the manifest's digest.",
        "files": "The Files that running or pushing the image needs.",
        "name": "The image's name.",
        "notice": "The limit that the build must print, if any.",
    },
)
