"""Downloads the git commit of verl that the suites test in place of the image's own verl."""

from dataclasses import dataclass
from pathlib import Path

from verlforge.core.action import run_action
from verlforge.core.disk_full import full_disk_explained
from verlforge.core.host.settings import HostSettings, load_settings
from verlforge.download.git import GitTree
from verlforge.sandbox.store import Store


@dataclass(frozen=True)
class CommitSpec:
    url: str
    commit: str
    output: Path


def git_tree(url: str, revision: str, settings: HostSettings, store: Store) -> GitTree:
    fix = "check `repo_url` and `repo_tag` in ci/, and that this machine reaches the repository."
    return GitTree(url, revision, settings, store, fix)


@full_disk_explained()
def download_commit(spec: CommitSpec) -> None:
    """The commit's hash verifies the content. Submodules are left out, as in a plain clone."""
    settings = load_settings()
    with Store(settings) as store:
        tree = git_tree(spec.url, spec.commit, settings, store)
        tree.write_archive(spec.output, with_submodules=False)


if __name__ == "__main__":
    run_action(fetch=download_commit)
