"""Hands a test the shipped stacks, recipes and suites, which lie in many packages."""

_FOLDERS = ["ci", "images", "third_party"]

def _shipped_data_impl(repository_ctx):
    for folder in _FOLDERS:
        repository_ctx.watch_tree(repository_ctx.workspace_root.get_child(folder))
    options = ["--sort=name", "--mtime=@0", "--owner=0", "--group=0", "--numeric-owner"]
    result = repository_ctx.execute(["tar", "-cf", "data.tar", "-C", repository_ctx.workspace_root] + options + _FOLDERS)
    if result.return_code != 0:
        fail(result.stderr)
    repository_ctx.file("BUILD.bazel", 'exports_files(["data.tar"])\n')

shipped_data = repository_rule(implementation = _shipped_data_impl)
