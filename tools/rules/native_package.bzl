"""The targets of one folder of third_party/."""

load("@verlforge_stacks//:plans.bzl", "IMAGES")
load(":command.bzl", "command")
load(":failing.bzl", "failing")
load(":plans.bzl", "of_this_repository", "shared_label")
load(":recipe.bzl", "built_package", "debug_spec", "recipe_files")

visibility("//...")

_COMMON = {"tags": ["manual"], "visibility": ["//visibility:public"]}

def _users(folder):
    """The plans that may use this folder, by the names of their targets here."""
    plans = dict(of_this_repository(IMAGES))
    if native.repo_name():
        plans |= {"main/" + name: plan for name, plan in IMAGES["main"].items() if folder in plan["borrowed"]}
    return {name: plan for name, plan in plans.items() if plan["native"] == None or folder in plan["native"]}

# buildifier: disable=unnamed-macro
def native_package(env_flags = {}):
    """Declares `:IMAGE`, `:IMAGE.patch` and `:IMAGE.shell` for each stack that lists this folder under `native`.

    `:IMAGE` gives a folder with the wheel or, for a recipe with `build.install`, an archive of the
    installed files. Call it once, in `third_party/NAME/BUILD.bazel`.

    Args:
      env_flags: build flags, each with the environment variable that brings its value to the
        build. A list is joined with commas.
    """
    folder, files = native.package_name().rpartition("/")[2], []
    for image, plan in _users(folder).items():
        if plan["error"]:
            failing(image, [".patch", ".shell"], plan["error"], **_COMMON)
            continue
        use = plan["native"][folder]
        files += use["files"] + (native.glob([use["source_folder"] + "/**"], allow_empty = True) if use["source_folder"] else [])
        build, spec = shared_label(use["build"]), image + ".spec"
        built_package(name = image, build = build, **_COMMON)
        stack_file = plan["parts"]["stack_file"] if image.startswith("main/") or not native.repo_name() else ""
        debug_spec(name = spec, build = build, stack_file = stack_file, vendor = plan["vendor"], **_COMMON)
        for name in ["patch", "shell"]:
            command("{}.{}".format(image, name), name, data = [spec], library = "debug_commands", options = ["--spec=$(execpath :{})".format(spec)], **_COMMON)
    recipe_files(name = "_recipe", srcs = depset(files).to_list(), env_flags = env_flags, **_COMMON)
