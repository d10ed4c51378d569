"""The targets of one folder of third_party/."""

load("@rules_python//python:defs.bzl", "py_binary")
load(":failing.bzl", "failing")
load(":plans.bzl", "plans_that_borrow", "stack_plans")
load(":source_package.bzl", "source_package", "source_spec")

visibility("//...")

_NOT_LISTED = """the stack {} does not have {} under `native`.
Fix: add it there, or add --config=upstream if only that stack has it."""

_HIDDEN = """{origin} names the file {file}, which Bazel would take for the target :{file}.
Fix: rename the file, or move it into a subfolder."""

def _problem(image, plans, folder):
    """Why the package cannot be built for this image, if there is a reason."""
    plan = plans[image]
    if plan["error"] or folder not in plan["native"]:
        return plan["error"] or _NOT_LISTED.format(image, folder)
    build = plan["native"][folder]
    targets = [name + suffix for name in plans for suffix in ["", ".patch", ".shell", ".spec"]]
    for file in build["patches"] + build["files"]:
        if file in targets:
            return _HIDDEN.format(origin = build["origin"], file = file)
    return None

# buildifier: disable=unnamed-macro
def native_package(env_flags = {}):
    """Declares `:IMAGE`, `:IMAGE.patch` and `:IMAGE.shell` for each stack that lists this folder under `native`.

    Each builds the folder's recipe for that image. It gives a folder with the wheel or, for a
    recipe with `build.install`, an archive of the installed files.

    Args:
      env_flags: build flags, each with the environment variable that brings its value to the
        build. A list is joined with commas.
    """
    folder = native.package_name().rpartition("/")[2]
    common = {"tags": ["manual"], "visibility": ["//visibility:public"]}
    plans = stack_plans() | plans_that_borrow(folder)
    for image, plan in plans.items():
        problem = _problem(image, plans, folder)
        if problem:
            for suffix in ["", ".patch", ".shell"]:
                failing(name = image + suffix, message = problem, **common)
            continue
        build = plan["native"][folder]
        srcs = native.glob([build["source_folder"] + "/**"]) if build["source_folder"] else []
        attributes = build | common | {"env_flags": env_flags, "srcs": srcs}
        source_package(name = image, **attributes)
        source_spec(name = image + ".spec", vendor = plan["vendor"], **attributes)
        for command in ["patch", "shell"]:
            main = Label("//tools/verlforge:workshop/{}.py".format(command))
            py_binary(
                name = "{}.{}".format(image, command),
                srcs = [main],
                args = ["$(execpath :{}.spec)".format(image)],
                data = [image + ".spec"],
                main = main,
                deps = [Label("//tools/verlforge:workshop")],
                **common
            )
