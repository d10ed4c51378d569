"""Defines NativeBuildInfo."""

visibility("//...")

NativeBuildInfo = provider(
    doc = "One build of a package from source.",
    fields = {
        "inputs": "A depset of the files that `spec` names.",
        "spec": "The build's settings, as the `.patch` and `.shell` commands read them.",
    },
)
