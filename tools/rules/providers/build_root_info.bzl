"""Defines BuildRootInfo."""

visibility("//...")

BuildRootInfo = provider(
    doc = "The packages that a native build sees as its file system.",
    fields = {
        "files": "A depset of the description and of every file that it names.",
        "spec": "The File that describes the root.",
    },
)
