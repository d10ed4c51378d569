"""What a suite's tests read: the model tree, the source, and the spec that names both."""

load(":actions.bzl", "program", "run_step")
load(":providers/model_info.bzl", "ModelInfo")

visibility("//...")

_ON_THIS_MACHINE = {"no-remote-exec": "1", "requires-network": "1"}

def _tree_part_impl(ctx):
    pin = json.decode(ctx.attr.pin)
    path = "{}s/{}".format(pin["kind"], pin["name"])
    outputs = {file["path"]: ctx.actions.declare_file("{}/{}".format(path, file["path"])) for file in pin["files"]}
    run_step(
        ctx,
        ctx.attr._models,
        "link",
        {"ci_cache": ctx.attr.ci_cache, "outputs": {name: file.path for name, file in outputs.items()}, "pin": pin},
        [],
        outputs.values(),
        # The outputs are links. A cache would store the gigabytes behind them.
        requirements = _ON_THIS_MACHINE | {"no-cache": "1"},
        mnemonic = "FindModel",
        progress_message = "Finding and checking " + pin["name"],
    )
    files = {"{}/{}".format(path, name): file for name, file in outputs.items()}
    return [DefaultInfo(files = depset(outputs.values())), ModelInfo(commit = pin["commit"], files = files, path = path)]

tree_part = rule(
    doc = "Finds one pinned model or data set, and checks its hashes.",
    implementation = _tree_part_impl,
    attrs = {
        "ci_cache": attr.string(doc = "`ci_model_cache` of verl_config.yml."),
        "pin": attr.string(doc = "Its record in the lock, as JSON.", mandatory = True),
        "_models": program("models"),
    },
)

def _git_source_impl(ctx):
    archive = ctx.actions.declare_file(ctx.label.name + ".tar")
    run_step(
        ctx,
        ctx.attr._git,
        "fetch",
        {"commit": ctx.attr.commit, "output": archive.path, "url": ctx.attr.url},
        [],
        [archive],
        requirements = _ON_THIS_MACHINE,
        mnemonic = "FetchGit",
        progress_message = "Downloading verl at " + ctx.attr.commit,
    )
    return [DefaultInfo(files = depset([archive]))]

git_source = rule(
    doc = "Downloads the commit of verl that the suites test.",
    implementation = _git_source_impl,
    attrs = {"commit": attr.string(doc = "The full hash."), "url": attr.string(doc = "The repository."), "_git": program("git")},
)

def _test_spec_impl(ctx):
    # A part without ModelInfo is one that fails to build, and with it the test.
    parts = [target[ModelInfo] for target in ctx.attr.tree if ModelInfo in target]
    spec = json.decode(ctx.attr.settings) | {
        "image": ctx.file.image.short_path,
        "own_file": ctx.file.own_file.short_path if ctx.file.own_file else "",
        "pins": {part.path: part.commit for part in parts},
        "source_archive": ctx.file.source_archive.short_path if ctx.file.source_archive else "",
        "source_files": {file.owner.name.removeprefix("checkout/"): file.short_path for file in ctx.files.source_files},
        "tree": {name: file.short_path for part in parts for name, file in part.files.items()},
    }
    output = ctx.actions.declare_file(ctx.label.name + ".json")
    ctx.actions.write(output, json.encode(spec))
    files = ctx.files.image + ctx.files.own_file + ctx.files.source_archive + ctx.files.source_files + ctx.files.tree
    runfiles = ctx.runfiles(files).merge(ctx.attr.image[DefaultInfo].default_runfiles)
    return [DefaultInfo(files = depset([output]), runfiles = runfiles)]

test_spec = rule(
    doc = "What one test file of a suite needs in order to run.",
    implementation = _test_spec_impl,
    attrs = {
        "image": attr.label(doc = "The `image_parts` to run it in.", allow_single_file = True, mandatory = True),
        "own_file": attr.label(doc = "The file, if it belongs to this workspace and not to verl.", allow_single_file = True),
        "settings": attr.string(doc = "Its record and environment, as JSON.", mandatory = True),
        "source_archive": attr.label(doc = "A `git_source`.", allow_single_file = True),
        "source_files": attr.label_list(doc = "The files of a local checkout.", allow_files = True),
        "tree": attr.label_list(doc = "Its models and data sets."),
    },
)
