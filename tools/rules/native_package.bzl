"""The targets of one folder of third_party/."""

load("@verlforge_stacks//:plans.bzl", "PLANS")
load(":failing.bzl", "failing")
load(":wheel.bzl", "source_wheel")

# buildifier: disable=unnamed-macro
def native_package(env_flags = {}):
    """Declares `:IMAGE` for each stack that lists this folder under `native`.

    Each builds the folder's package.yaml for that image, and gives a folder with the wheel.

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
            source_wheel(name = image, srcs = srcs, env_flags = env_flags, **(build | common))
