"""The targets of one image."""

load("@bazel_skylib//rules:write_file.bzl", "write_file")
load("@rules_python//python:defs.bzl", "py_binary", "py_test")
load(":actions.bzl", "UNSANDBOXED")
load(":assembly.bzl", "image_digest", "image_layout", "image_parts")
load(":failing.bzl", "failing", "failing_test")
load(":plans.bzl", "stack_plans")
load(":sbom.bzl", "image_sbom")
load(":source_package.bzl", "source_package")

visibility("//...")

def _program(main, library, files):
    """The attributes of a Python program whose arguments are these files."""
    main = Label("//tools/verlforge:" + main)
    return {
        "args": ["$(rootpath {})".format(label) for label in files],
        "data": files,
        "deps": [Label("//tools/verlforge:" + library)],
        "main": main,
        "srcs": [main],
    }

def verl_image(name, tags = [], visibility = ["//visibility:public"]):
    """Declares the image of images/NAME/stack.yaml, with .digest, .load, .push, .run, .audit and .sbom.

    Args:
      name: the stack's folder.
      tags: for all of these targets. `manual` keeps a long build out of `//...`.
      visibility: for all of these targets.
    """
    common = {"tags": tags, "visibility": visibility}
    missing = "there is no images/{}/stack.yaml.\nFix: write it as docs/stacks.md shows.".format(name)
    plan = stack_plans().get(name, {"error": missing})
    if plan["error"]:
        for suffix in ["", ".digest", ".load", ".parts", ".push", ".run", ".sbom"]:
            failing(name = name + suffix, message = plan["error"], **common)
        failing_test(name = name + ".audit", message = plan["error"], **common)
        return

    for package, build in plan["sdists"].items():
        source_package(name = "{}.sdists/{}".format(name, package), tags = ["manual"], **build)
    parts, sbom, settings = name + ".parts", name + ".sbom", name + ".audit_settings"
    image_parts(name = parts, image = name, inputs = plan["inputs"], plan = json.encode(plan), **common)
    image_layout(name = name, parts = parts, **common)
    image_digest(name = name + ".digest", parts = parts, **common)
    built = {package["label"]: package["label"] for package in plan["materials"]["built"]}
    image_sbom(name = sbom, built = built, materials = json.encode(plan["materials"]), parts = parts, **common)

    for command, files in {"load": [], "push": ["@verlforge_programs//:crane", sbom], "run": []}.items():
        program = _program("image/{}.py".format(command), "image_" + command, [parts] + files)
        py_binary(name = "{}.{}".format(name, command), **(program | common))

    write_file(name = settings, out = settings + ".json", content = [plan["audit"]], tags = ["manual"])
    py_test(
        name = name + ".audit",
        size = "large",
        timeout = "eternal",
        tags = tags + list(UNSANDBOXED) + ["resources:memory:4096"],
        visibility = visibility,
        **_program("audit/__main__.py", "audit", [parts, settings])
    )
