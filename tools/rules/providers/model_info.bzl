"""Defines ModelInfo."""

visibility("//...")

ModelInfo = provider(
    doc = "One model or data set of the model tree.",
    fields = {
        "commit": "The commit that the lock pins.",
        "files": "Each File, by its path in the tree.",
        "path": "Its folder in the tree, such as models/Org/Name.",
    },
)
