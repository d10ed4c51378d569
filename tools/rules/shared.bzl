"""Declares the targets that images share: programs, downloads, roots, native builds and layers.

They are named for their content and not for an image. They lie in the main workspace's //images,
because that is the only package whose output path is the same in every workspace. A workspace that
declares no image there gets them in @verlforge_stacks.
"""

load("@verlforge_stacks//:plans.bzl", "SHARED_TARGETS")
load("@verlforge_stacks//:settings.bzl", "SHARED_PACKAGE")
load(":download.bzl", "locked_file")
load(":layers.bzl", "base_layers", "dpkg_layer", "package_layer", "top_layer")
load(":native_build.bzl", "native_build", "source_check")
load(":own_layers.bzl", "copy_layer", "run_layer")
load(":preflight.bzl", "barrier", "requirements_check")
load(":program.bzl", "action_program", "python_runtime")
load(":root.bzl", "base_image", "build_root")

# @verlforge_stacks loads it too.
visibility("public")

_RULES = {
    "Barrier": barrier,
    "BaseImage": base_image,
    "BaseLayers": base_layers,
    "BuildRoot": build_root,
    "CopyLayer": copy_layer,
    "Download": locked_file,
    "DpkgLayer": dpkg_layer,
    "NativeBuild": native_build,
    "PackageLayer": package_layer,
    "RequirementsCheck": requirements_check,
    "RunLayer": run_layer,
    "TopLayer": top_layer,
}

_PROGRAMS = {
    "client": "download.client_action",
    "cluster": "oci.cluster.actions",
    "git": "download.verl_source",
    "http": "download.http_action",
    "layer": "oci.layer.actions",
    "models": "download.models",
    "native": "native.actions",
    "oci": "oci.actions",
    "preflight": "native.preflight.actions",
    "shard": "native.shard",
    "step": "oci.steps.actions",
    "supply": "oci.supply.actions",
}

_WORKERS = {"http": "Fetch", "layer": "Layer", "native": "Source", "oci": "Image"}

# buildifier: disable=unnamed-macro
def declare_shared_targets():
    """Declares them once, if this is their package."""
    if native.package_relative_label(":all") != Label(SHARED_PACKAGE + ":all") or native.existing_rule("_program/python"):
        return
    common = {"tags": ["manual"], "visibility": ["//visibility:public"]}
    python_runtime(name = "_program/python", **common)
    for name, module in _PROGRAMS.items():
        action_program(
            name = "_program/" + name,
            library = Label("//tools/verlforge:{}_program".format(name)),
            module = "verlforge." + module,
            python = ":_program/python",
            # Rewording a message must neither download nor compile anything again.
            strip_messages = name not in ("cluster", "layer", "oci", "preflight", "step", "supply"),
            worker = _WORKERS.get(name, ""),
            **common
        )
    for name, (kind, attributes) in SHARED_TARGETS.items():
        _RULES[kind](name = name, **(attributes | common))
        if kind == "NativeBuild":
            source_check(name = name + ".check", **({key: value for key, value in attributes.items() if key != "waits_for"} | common))
