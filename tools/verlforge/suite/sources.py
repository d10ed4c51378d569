"""verl's source when it is not the image's own: a git commit, or a developer's checkout."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from verlforge import process
from verlforge.action import Spec, run_action
from verlforge.fetch.transfer import without_credentials
from verlforge.host.settings import HostSettings, load_settings
from verlforge.root.store import Store
from verlforge.unpack.tar import tar_chunks
from verlforge.unpack.tree import folder_entries


def find_tests(folder: Path, models: Sequence[str] = ()) -> dict[str, list[str]]:
    """Each test file below `folder`, with those of `models` that its text names."""
    found = {}
    for file in sorted(folder.rglob("*.py")):
        if fnmatchcase(file.name, "test_*.py") or fnmatchcase(file.name, "*_test.py"):
            words = set(re.findall(r"[\w.-]*\w", file.read_text(errors="replace")))
            found[str(file.relative_to(folder))] = [m for m in models if m.split("/")[1] in words]
    return found


def check_out(url: str, revision: str, folder: Path, settings: HostSettings) -> str:
    """Fills the empty `folder` with a tag, a branch or a commit. Returns the full commit."""
    env = {"PATH": os.defpath, **settings.environment, "GIT_TERMINAL_PROMPT": "0"}
    env |= {"GIT_SSL_CAINFO": settings.ca_bundle} if settings.ca_bundle else {}

    def git(*arguments: str) -> process.Result:
        result = process.run(["git", "-c", "core.autocrlf=false", *arguments], env=env, cwd=folder)
        return process.Result(result.status, result.stdout, without_credentials(result.stderr))

    where = f"{revision} of {without_credentials(url)}"
    fix = "check `repo_url` and `repo_tag` in ci/verl_config.yml, and that git is installed."
    git("init", "--quiet").check("git does not run", fix)
    wanted = "FETCH_HEAD"
    if git("fetch", "--quiet", "--depth=1", "--", url, revision).status != 0:
        # A server hands out no commit by a short name, and some hand out none by name at all.
        everything = ["+refs/heads/*:refs/remotes/origin/*", "+refs/tags/*:refs/tags/*"]
        git("fetch", "--quiet", "--", url, *everything).check(f"cannot fetch {where}", fix)
        wanted = revision
    found = git("rev-parse", "--verify", "--end-of-options", f"{wanted}^{{commit}}")
    commit = found.check(f"there is no commit {where}", fix).strip()
    git("checkout", "--quiet", "--detach", commit).check(f"cannot check out {where}", fix)
    return commit


def fetch_commit(spec: Spec) -> None:
    """The commit's hash is what vouches for the content."""
    settings = load_settings()
    with Store(settings) as store, Path(spec["output"]).open("wb") as output:
        check_out(spec["url"], spec["commit"], folder := store.scratch(), settings)
        (folder / ".git").rename(store.scratch() / "git")
        output.writelines(tar_chunks(folder_entries(folder, "source")))


if __name__ == "__main__":
    run_action(fetch=fetch_commit)
