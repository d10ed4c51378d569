"""Defines RecipeInfo."""

visibility("//...")

RecipeInfo = provider(
    doc = "What a folder of third_party/ contributes to its builds.",
    fields = {
        "env": "The environment variables that the package's build flags set.",
        "files": "Its patches, sources and other Files, by their paths inside the folder.",
    },
)
