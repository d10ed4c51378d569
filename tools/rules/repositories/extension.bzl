"""The module extension."""

load(":repositories/all.bzl", "own_repositories")

visibility("//...")

def _verlforge_impl(module_ctx):
    chosen = [tag.set for module in module_ctx.modules if module.is_root for tag in module.tags.sources]
    if len(chosen) > 1:
        fail("\nerror: MODULE.bazel calls `sources` more than once.\nFix: keep one of the calls.")
    own_repositories(chosen[0] if chosen else "default")
    return module_ctx.extension_metadata(reproducible = True)

verlforge = module_extension(
    doc = "Installs the locked tools and plans the main workspace's stacks. `bazel_dep` alone is enough to use it.",
    implementation = _verlforge_impl,
    tag_classes = {
        "sources": tag_class(
            doc = "`verlforge.sources(set = \"upstream\")` does what `--config=upstream` does. Only the root module's choice counts.",
            attrs = {"set": attr.string(doc = "`default` or `upstream`.", values = ["default", "upstream"], mandatory = True)},
        ),
    },
)
