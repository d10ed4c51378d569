"""Hands a test the shipped stacks, recipes and suites, which lie in many packages."""

_FOLDERS = ["ci", "examples", "images", "tests/released", "third_party"]

def _shipped_data_impl(repository_ctx):
    for folder in _FOLDERS:
        # Without the links that a build of the example leaves.
        for child in repository_ctx.workspace_root.get_child(folder).readdir(watch = "yes"):
            if not child.basename.startswith("bazel-"):
                (repository_ctx.watch_tree if child.is_dir else repository_ctx.watch)(child)
    options = ["--sort=name", "--mtime=@0", "--owner=0", "--group=0", "--numeric-owner", "--exclude=bazel-*"]
    result = repository_ctx.execute(["tar", "-cf", "data.tar", "-C", repository_ctx.workspace_root] + options + _FOLDERS)
    if result.return_code != 0:
        fail(result.stderr)
    repository_ctx.file("BUILD.bazel", 'exports_files(["data.tar"])\n')

shipped_data = repository_rule(implementation = _shipped_data_impl)
