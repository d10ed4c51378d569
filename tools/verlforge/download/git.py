"""Turns a git commit and its submodules into an archive that depends on nothing else."""

import dataclasses
import os
import re
from collections.abc import Iterator
from pathlib import Path

from verlforge.archive.entry import Entry, Kind, plain_mode, tar_entries
from verlforge.archive.tar import tar_chunks
from verlforge.core import process
from verlforge.core.errors import UserError
from verlforge.core.host.settings import HostSettings
from verlforge.core.urls import without_credentials
from verlforge.download.http_failures import server_fix
from verlforge.sandbox.store import Store

TOP = "source"
"""The one top folder of an archive."""
# These override the tree's own attributes, so that each file has exactly the commit's bytes.
NO_CONVERSIONS = "* -export-ignore -export-subst -text -eol -filter -ident -working-tree-encoding\n"
_ALL_REFS = ("+refs/heads/*:refs/remotes/origin/*", "+refs/tags/*:refs/tags/*")
_REMOTE_PROTOCOLS = "git:http:https:ssh"


class GitTree:
    """One commit, downloaded from `url` or from this machine's mirror of it."""

    def __init__(
        self,
        url: str,
        revision: str,
        settings: HostSettings,
        store: Store,
        fix: str,
        may_be_local: bool = True,
    ) -> None:
        self.submodules: dict[str, str] = {}
        """The commit of each submodule that `entries` has passed, by path."""
        self._url, self._settings, self._store, self._fix = url, settings, store, fix
        self._remote = settings.mirrored(url)
        self._may_be_local = may_be_local
        self._folder = store.scratch()
        self._git("init", "--quiet", "--bare", "--template=").check(
            "git does not run", "install git, which git sources need."
        )
        (self._folder / "info").mkdir()
        (self._folder / "info/attributes").write_text(NO_CONVERSIONS)
        self.commit = self._download(revision)

    def write_archive(self, target: Path, with_submodules: bool = True) -> None:
        """Writes the tree as a tar file. Locks hold its hash, so the format can never change."""
        with target.open("wb") as output:
            output.writelines(tar_chunks(self.entries(TOP, with_submodules)))

    def entries(self, prefix: str, with_submodules: bool = True) -> Iterator[Entry]:
        exported = self._folder / "tree.tar"
        self._ask("-c", "tar.umask=0022", "archive", f"--output={exported}", self.commit)
        with exported.open("rb") as stream:
            for entry in tar_entries(stream):
                mode = plain_mode(entry.mode) if entry.kind is Kind.FILE else entry.mode
                yield dataclasses.replace(entry, path=f"{prefix}/{entry.path}", mode=mode)
        exported.unlink()
        for path, url, commit in self._recorded_submodules() if with_submodules else ():
            # Whoever wrote .gitmodules must not get to read a repository of this machine.
            is_remote = re.match(r"(git|https?|ssh)://|[^/]+:[^/]", self._url)
            local = self._may_be_local and not is_remote
            inner = GitTree(url, commit, self._settings, self._store, self._fix, local)
            yield from inner.entries(f"{prefix}/{path}")
            self.submodules[path] = commit
            self.submodules |= {f"{path}/{p}": c for p, c in inner.submodules.items()}

    def _download(self, revision: str) -> str:
        shown = without_credentials(self._remote)
        wanted = "FETCH_HEAD"
        if self._git("fetch", "--quiet", "--depth=1", "--", self._remote, revision).status != 0:
            # A server hands out no commit by a short name, and some hand out none by name at all.
            result = self._git("fetch", "--quiet", "--", self._remote, *_ALL_REFS)
            login_fix = f"if the repository is private, give git your credentials. Or {self._fix}"
            fix = server_fix(result.stderr, "VERLFORGE_MIRRORS", login_fix) or self._fix
            result.check(f"cannot download from {shown}", fix)
            wanted = revision
        found = self._git("rev-parse", "--verify", "--end-of-options", f"{wanted}^{{commit}}")
        commit = found.stdout.strip()
        is_full = re.fullmatch("[0-9a-f]{40}", revision)
        if found.status != 0 or (is_full and commit != revision):
            cause = (
                "several commits that start with" if "ambiguous" in found.stderr else "no commit"
            )
            raise UserError(f"{shown} has {cause} {revision} on its branches and tags.", self._fix)
        return commit

    def _recorded_submodules(self) -> Iterator[tuple[str, str, str]]:
        """Yields each submodule's path, URL and commit. Like git, it skips one with no URL."""
        listing = self._ask("ls-tree", "-r", "-z", self.commit)
        commits = {p: c for c, p in re.findall(r"(?:^|\0)160000 commit (\w+)\t([^\0]+)", listing)}
        settings = self._git("config", "-z", "--list", f"--blob={self.commit}:.gitmodules").stdout
        values = dict(item.partition("\n")[::2] for item in settings.split("\0"))
        urls = {
            path.rstrip("/"): values.get(key.removesuffix("path") + "url")
            for key, path in values.items()
            if key.endswith(".path")
        }
        for path, commit in sorted(commits.items()):
            if url := urls.get(path):
                yield path, submodule_url(self._url, url), commit

    def _ask(self, *arguments: str) -> str:
        problem = f"git cannot read {self.commit} of {without_credentials(self._remote)}"
        return self._git(*arguments).check(problem, self._fix)

    def _git(self, *arguments: str) -> process.Result:
        settings = self._settings
        local = self._may_be_local or self._remote != self._url
        env = {
            "PATH": os.defpath,
            **settings.environment,
            **({"GIT_SSL_CAINFO": settings.ca_bundle} if settings.ca_bundle else {}),
            "GIT_ALLOW_PROTOCOL": _REMOTE_PROTOCOLS + ":file" * local,
            "GIT_DIR": str(self._folder),
            "GIT_TERMINAL_PROMPT": "0",
            "LC_ALL": "C",
        }
        result = process.run(["git", *arguments], env=env, cwd=self._folder)
        return dataclasses.replace(result, stderr=without_credentials(result.stderr))


def submodule_url(parent: str, url: str) -> str:
    """Resolves a URL that starts with ./ or ../ against the URL of the parent repository."""
    if not url.startswith(("./", "../")):
        return url
    resolved = parent.rstrip("/")
    for part in url.split("/"):
        if part == "..":
            resolved = re.sub(r"/[^/]*$|(?<=:)[^/:]*$", "", resolved)
        elif part not in (".", ""):
            resolved += part if resolved.endswith(":") else f"/{part}"
    return resolved
