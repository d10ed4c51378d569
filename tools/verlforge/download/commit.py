"""Asks git which commit a workspace is at."""

import re
from dataclasses import dataclass
from pathlib import Path

from verlforge.core import process


@dataclass(frozen=True)
class Commit:
    id: str
    url: str
    """That of the remote `origin`, without credentials. It is empty if `origin` is a folder."""
    modified: bool
    """Whether the workspace has changes or new files that are not committed."""


def commit_of(workspace: Path) -> Commit | None:
    """Returns None outside a repository, before its first commit, and with no git."""

    def git(*arguments: str) -> str:
        result = process.run(["git", "--no-optional-locks", "-C", workspace, *arguments])
        return "" if result.status else result.stdout.strip()

    if not (head := git("rev-parse", "--verify", "HEAD")):
        return None
    changes = git("status", "--porcelain", "--untracked-files=normal", "--", ".", ":!bazel-*")
    return Commit(head, public_url(git("config", "remote.origin.url")), bool(changes))


def public_url(remote: str) -> str:
    if short := re.fullmatch(r"(?:[^/@]+@)?([^/:@]+):(?!//)/?(.+)", remote):  # git@HOST:PATH
        return f"ssh://{short[1]}/{short[2]}"
    full = re.fullmatch(r"(https?|ssh|git)://(?:[^/]*@)?([^?#]+).*", remote)
    return f"{full[1]}://{full[2]}" if full else ""
