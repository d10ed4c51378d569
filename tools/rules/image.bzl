"""The targets of one image."""

load("@rules_python//python:defs.bzl", "py_binary")
load("@verlforge_stacks//:plans.bzl", "PLANS")
load(":assembly.bzl", "image_digest", "image_layout", "image_parts")
load(":failing.bzl", "failing")
load(":source_package.bzl", "source_package")

_COMMANDS = {"load": [], "push": ["@verlforge_programs//:crane"], "run": []}

def verl_image(name, tags = [], visibility = ["//visibility:public"]):
    """Declares the image of images/NAME/stack.yaml, and NAME.digest, .load, .push and .run.

    Args:
      name: the stack's folder.
      tags: for all of these targets. `manual` keeps a long build out of `//...`.
      visibility: for all of these targets.
    """
    common = {"tags": tags, "visibility": visibility}
    missing = "there is no images/{}/stack.yaml.\nFix: write it as docs/stacks.md shows.".format(name)
    plan = PLANS.get(name, {"error": missing})
    if plan["error"]:
        for suffix in ["", ".digest", ".parts"] + ["." + command for command in _COMMANDS]:
            failing(name = name + suffix, message = plan["error"], **common)
        return

    for package, build in plan["sdists"].items():
        source_package(name = "{}.sdists/{}".format(name, package), tags = ["manual"], **build)
    parts = name + ".parts"
    image_parts(
        name = parts,
        image = name,
        inputs = plan["inputs"],
        plan = json.encode(plan),
        **common
    )
    image_layout(name = name, parts = parts, **common)
    image_digest(name = name + ".digest", parts = parts, **common)
    for command, programs in _COMMANDS.items():
        main = Label("//tools/verlforge:image/{}.py".format(command))
        py_binary(
            name = "{}.{}".format(name, command),
            srcs = [main],
            main = main,
            args = ["$(rootpath {})".format(label) for label in [parts] + programs],
            data = [parts] + programs,
            deps = [Label("//tools/verlforge:image_" + command)],
            **common
        )
