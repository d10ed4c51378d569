"""verl's source when it is not the image's own: a git commit, or a developer's checkout."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from verlforge.core.action import Spec, run_action
from verlforge.core.host.settings import HostSettings, load_settings
from verlforge.download.git import GitTree
from verlforge.sandbox.store import Store


def find_tests(folder: Path, models: Sequence[str] = ()) -> dict[str, list[str]]:
    """Each test file below `folder`, with those of `models` that its text names."""
    found = {}
    for file in sorted(folder.rglob("*.py")):
        if fnmatchcase(file.name, "test_*.py") or fnmatchcase(file.name, "*_test.py"):
            words = set(re.findall(r"[\w.-]*\w", file.read_text(errors="replace")))
            found[str(file.relative_to(folder))] = [m for m in models if m.split("/")[1] in words]
    return found


def git_tree(url: str, revision: str, settings: HostSettings, store: Store) -> GitTree:
    fix = "check `repo_url` and `repo_tag` in ci/, and that this machine reaches the repository."
    return GitTree(url, revision, settings, store, fix)


def fetch_commit(spec: Spec) -> None:
    """The commit's hash is what vouches for the content. A plain clone has no submodules either."""
    settings = load_settings()
    with Store(settings) as store:
        tree = git_tree(spec["url"], spec["commit"], settings, store)
        tree.write_archive(Path(spec["output"]), with_submodules=False)


if __name__ == "__main__":
    run_action(fetch=fetch_commit)
