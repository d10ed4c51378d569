"""What a suite's tests read: the model tree, the source, and the spec that names both."""

load(":actions.bzl", "program", "run_step")

visibility("//...")

TreeInfo = provider(
    doc = "One model or data set.",
    fields = {"commit": "Its pin.", "files": "Each File, by its path in the tree.", "path": "KINDs/Org/Name."},
)

_ON_THIS_MACHINE = {"no-remote-exec": "1", "requires-network": "1"}

def _tree_part_impl(ctx):
    pin = json.decode(ctx.attr.pin)
    path = "{}s/{}".format(pin["kind"], pin["name"])
    outputs = {file["path"]: ctx.actions.declare_file("{}/{}".format(path, file["path"])) for file in pin["files"]}
    run_step(
        ctx,
        ctx.executable._models,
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
    return [DefaultInfo(files = depset(outputs.values())), TreeInfo(commit = pin["commit"], files = files, path = path)]

tree_part = rule(
    implementation = _tree_part_impl,
    attrs = {"ci_cache": attr.string(), "pin": attr.string(mandatory = True), "_models": program("models_action")},
)

def _git_source_impl(ctx):
    archive = ctx.actions.declare_file(ctx.label.name + ".tar")
    run_step(
        ctx,
        ctx.executable._git,
        "fetch",
        {"commit": ctx.attr.commit, "output": archive.path, "url": ctx.attr.url},
        [],
        [archive],
        requirements = _ON_THIS_MACHINE,
        mnemonic = "FetchGit",
        progress_message = "Fetching verl at " + ctx.attr.commit,
    )
    return [DefaultInfo(files = depset([archive]))]

git_source = rule(
    implementation = _git_source_impl,
    attrs = {"commit": attr.string(), "url": attr.string(), "_git": program("git_action")},
)

def _test_spec_impl(ctx):
    # A part without TreeInfo is one that fails to build, and with it the test.
    parts = [target[TreeInfo] for target in ctx.attr.tree if TreeInfo in target]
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
    implementation = _test_spec_impl,
    attrs = {
        "image": attr.label(allow_single_file = True, mandatory = True),
        "own_file": attr.label(allow_single_file = True),
        "settings": attr.string(mandatory = True),
        "source_archive": attr.label(allow_single_file = True),
        "source_files": attr.label_list(allow_files = True),
        "tree": attr.label_list(),
    },
)
