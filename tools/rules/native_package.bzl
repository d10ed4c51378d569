"""The targets of one folder of third_party/."""

load("@verlforge_stacks//:plans.bzl", "PLANS")
load(":failing.bzl", "failing")
load(":source_package.bzl", "source_package")

_NOT_LISTED = """the stack {} does not have {} under `native`.
Fix: add it there, or add --config=upstream if only that stack has it."""

# buildifier: disable=unnamed-macro
def native_package(env_flags = {}):
    """Declares `:IMAGE` for each stack that lists this folder under `native`.

    Each builds the folder's recipe for that image. It gives a folder with the wheel or, for a
    recipe with `build.install`, an archive of the installed files.

    Args:
      env_flags: build flags, each with the environment variable that brings its value to the
        build. A list is joined with commas.
    """
    folder = native.package_name().rpartition("/")[2]
    common = {"tags": ["manual"], "visibility": ["//visibility:public"]}
    for image, plan in PLANS.items():
        if plan["error"]:
            failing(name = image, message = plan["error"], **common)
        elif folder in plan["native"]:
            build = plan["native"][folder]
            srcs = native.glob([build["source_folder"] + "/**"]) if build["source_folder"] else []
            source_package(name = image, srcs = srcs, env_flags = env_flags, **(build | common))
        else:
            failing(name = image, message = _NOT_LISTED.format(image, folder), **common)
