"""The targets of one image."""

load("@bazel_skylib//rules:write_file.bzl", "write_file")
load("@verlforge_stacks//:plans.bzl", "IMAGES")
load(":assembly.bzl", "image_digest", "image_layout", "image_parts")
load(":cluster.bzl", "image_sif", "image_squashfs")
load(":command.bzl", "command")
load(":failing.bzl", "failing", "failing_test")
load(":plans.bzl", "of_this_repository", "shared_label")
load(":preflight.bzl", "barrier")
load(":python.bzl", "UNSANDBOXED", "py_test")
load(":shared.bzl", "declare_shared_targets")
load(":supply.bzl", "image_materials", "image_provenance", "image_sbom")

visibility("//...")

_MISSING = "there is no images/{}/stack.yaml.\nFix: write it as docs/stacks.md shows."

def verl_image(name, tags = [], visibility = ["//visibility:public"]):
    """Declares the image of images/NAME/stack.yaml, with `.digest`, `.load`, `.push`, `.run`, `.audit`, `.sbom`, `.provenance`, `.sqsh`, `.sif` and `.preflight`.

    Call it in `images/BUILD.bazel`, where it also declares the downloads, builds and layers that
    images share.

    Args:
      name: the stack's folder.
      tags: for all of the image's targets. `manual` keeps a long build out of `//...`.
      visibility: for all of the image's targets.
    """
    declare_shared_targets()
    common = {"tags": tags, "visibility": visibility}
    on_request = {"tags": depset(tags + ["manual"]).to_list(), "visibility": visibility}
    plan = of_this_repository(IMAGES).get(name, {"error": _MISSING.format(name)})
    if plan["error"]:
        failing(name, [".digest", ".load", ".parts", ".push", ".run", ".sbom"], plan["error"], **common)
        for suffix in [".preflight", ".provenance", ".sif", ".sqsh"]:
            native.alias(name = name + suffix, actual = name, **on_request)
        failing_test(name = name + ".audit", message = plan["error"], **common)
        return

    parts, materials, settings = name + ".parts", name + ".materials", name + ".audit_settings"
    labels = {"base": plan["base"] and shared_label(plan["base"]), "layers": [shared_label(layer) for layer in plan["layers"]]}
    stamp = False
    if json.decode(plan["parts"]["stamped_labels"]):
        native.config_setting(name = name + ".stamping", values = {"stamp": "1"})
        stamp = select({name + ".stamping": True, "//conditions:default": False})
    image_parts(name = parts, image = name, stamp = stamp, **(plan["parts"] | labels | common))
    image_layout(name = name, parts = parts, **common)
    image_digest(name = name + ".digest", parts = parts, **common)
    built = {shared_label(label): package for package, label in plan["built"].items()}
    image_materials(name = materials, built = built, materials = plan["materials"], **on_request)
    image_sbom(name = name + ".sbom", materials = materials, parts = parts, **common)
    image_provenance(name = name + ".provenance", git_state = Label("@verlforge_git//:state.json"), materials = materials, parts = parts, **on_request)
    image_squashfs(name = name + ".sqsh", parts = parts, **on_request)
    image_sif(name = name + ".sif", parts = parts, squashfs = name + ".sqsh", **on_request)

    preflight = [shared_label(label) for label in plan["preflight"]["downloads"] + plan["preflight"]["checks"]]
    barrier(name = name + ".preflight", srcs = preflight, tags = ["manual"], visibility = visibility)

    for subcommand, files in {"load": {}, "push": {"crane": Label("@verlforge_programs//:crane"), "materials": materials}, "run": {}}.items():
        command("{}.{}".format(name, subcommand), subcommand, {"image": parts} | files, library = subcommand + "_command", **common)

    for package, label in plan["sdists"].items():
        native.alias(name = "{}.sdists/{}".format(name, package), actual = shared_label(label), tags = ["manual"])

    write_file(name = settings, out = settings + ".json", content = [plan["audit"]], tags = ["manual"])
    files = [parts, settings, Label("@verlforge_host//:host_paths.json")]
    py_test(
        name = name + ".audit",
        size = "large",
        timeout = "eternal",
        data = files,
        fixed_args = ["$(rootpath {})".format(label) for label in files],
        module = "verlforge.audit.image_test",
        tags = tags + list(UNSANDBOXED) + ["resources:memory:4096"],
        visibility = visibility,
        deps = [Label("//tools/verlforge:audit")],
    )
