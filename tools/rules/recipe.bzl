"""The rules of a folder of third_party/, on either side of the shared build."""

load("@bazel_skylib//rules:common_settings.bzl", "BuildSettingInfo")
load(":providers/native_build_info.bzl", "NativeBuildInfo")
load(":providers/recipe_info.bzl", "RecipeInfo")

visibility("//...")

def _recipe_files_impl(ctx):
    values = {variable: flag[BuildSettingInfo].value for flag, variable in ctx.attr.env_flags.items()}
    return [RecipeInfo(
        env = {variable: ",".join(value) if type(value) == "list" else str(value) for variable, value in values.items()},
        files = {file.owner.name: file for file in ctx.files.srcs},
    )]

recipe_files = rule(
    doc = "Hands a package's files and flags to its builds.",
    implementation = _recipe_files_impl,
    attrs = {
        "env_flags": attr.label_keyed_string_dict(doc = "As for `native_package`.", providers = [BuildSettingInfo]),
        "srcs": attr.label_list(doc = "Every file that one of its builds needs.", allow_files = True),
    },
)

def _built_package_impl(ctx):
    copies = []
    for file in ctx.files.build:
        name = ctx.label.name + {"files.tar": ".tar", "source.tar": ".source.tar", "wheel": ""}[file.basename]
        copies.append(ctx.actions.declare_directory(name) if file.is_directory else ctx.actions.declare_file(name))
        ctx.actions.run_shell(
            command = 'cp -RLT "$1" "$2"',
            arguments = [file.path, copies[-1].path],
            inputs = [file],
            outputs = copies[-1:],
            execution_requirements = {"local": "1", "no-cache": "1"},
            mnemonic = "CopyBuild",
        )
    return [DefaultInfo(files = depset(copies))]

_BUILD = attr.label(doc = "The shared build.", providers = [NativeBuildInfo])

built_package = rule(
    doc = "A copy of a build's wheel or archive, under the name of an image that uses it.",
    implementation = _built_package_impl,
    attrs = {"build": _BUILD},
)

def _debug_spec_impl(ctx):
    build = ctx.attr.build[NativeBuildInfo]
    output = ctx.actions.declare_file(ctx.label.name + ".json")
    ctx.actions.write(output, json.encode({"build": build.spec, "in_main_workspace": not ctx.label.repo_name, "stack_file": ctx.attr.stack_file, "vendor": ctx.attr.vendor}))
    return [DefaultInfo(files = depset([output]), runfiles = ctx.runfiles(transitive_files = build.inputs))]

debug_spec = rule(
    doc = "What a build starts from, for `.patch` and `.shell`. Nothing is compiled.",
    implementation = _debug_spec_impl,
    attrs = {
        "build": _BUILD,
        "stack_file": attr.string(doc = "The image's stack, if it is the main workspace's."),
        "vendor": attr.string(doc = "The image's vendor."),
    },
)
