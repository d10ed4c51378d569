"""Notices when the workspace's commit changes."""

visibility("//...")

def _git_state_impl(repository_ctx):
    top, program = repository_ctx.workspace_root, repository_ctx.which("git")

    def git(*arguments):
        result = program and repository_ctx.execute([program, "--no-optional-locks"] + list(arguments), working_directory = str(top))
        return result.stdout.strip() if result and result.return_code == 0 else ""

    branch = git("symbolic-ref", "HEAD") or "HEAD"
    for name in ["HEAD", branch, "config", "index", "logs/HEAD", "packed-refs", "reftable/tables.list"]:
        path = git("rev-parse", "--git-path", name) or ".git/" + name
        repository_ctx.watch(path if path.startswith("/") else top.get_child(path))
    state = [git("rev-parse", "HEAD"), hash(git("status", "--porcelain")), hash(git("config", "remote.origin.url"))]
    repository_ctx.file("state.json", json.encode({"state": state, "workspace": str(top)}))
    repository_ctx.file("BUILD.bazel", 'exports_files(["state.json"])\n')

git_state_repository = repository_rule(
    doc = "Only provenance depends on it, so that a commit rebuilds nothing else.",
    implementation = _git_state_impl,
    local = True,
)
