"""Asks git about local folders: which files they hold, and how they have changed."""

import os
import re
from pathlib import Path

from verlforge.core import process
from verlforge.core.errors import UserError
from verlforge.download.git import NO_CONVERSIONS

_TEMPORARY_FILES = ("*.rej", "*.orig", "*~", ".*.sw?", "*.pyc")


def tracked_files(folder: Path) -> set[str]:
    """Lists what git tracks in a checkout, and what it would add. A submodule is one entry."""
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    listing = process.run(command, cwd=folder).check(
        f"git cannot list the files of {folder}", "check that `git status` works there."
    )
    return {name.rstrip("/") for name in listing.split("\0") if name}


class Snapshots:
    """Records `source` as it is now. Move it to `work`/src before calling `difference`."""

    def __init__(self, source: Path, work: Path) -> None:
        self._work = work
        self._git(source, "init", "--quiet", "--template=")
        (work / "git/info").mkdir()
        (work / "git/info/attributes").write_text(NO_CONVERSIONS)
        self._before = self._tree(source)

    def difference(self) -> bytes:
        source, patch = self._work / "src", self._work / "patch"
        options = ["--no-renames", "--unified=2", f"--output={patch}"]
        self._git(source, "diff", *options, self._before, self._tree(source))
        if binary := re.search(rb"(?m)^Binary files (.*) differ$", patch.read_bytes()):
            raise UserError(
                f"a patch cannot hold binary files: {binary[1].decode(errors='replace')}.",
                "list such a file under `build.files`, and copy it in `build.prepare`.",
            )
        return re.sub(rb"(?m)^index \w+\.\.\w+ \d+\n", b"", patch.read_bytes())

    def _tree(self, source: Path) -> str:
        excluded = [f":(glob,exclude)**/{pattern}" for pattern in _TEMPORARY_FILES]
        self._git(source, "add", "--all", "--force", ".", *excluded)
        return self._git(source, "write-tree").strip()

    def _git(self, source: Path, *arguments: str) -> str:
        env = {
            "PATH": os.environ.get("PATH", os.defpath),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_DIR": str(self._work / "git"),
            "GIT_WORK_TREE": str(source),
        }
        result = process.run(["git", *arguments], env=env, cwd=source)
        return result.check("git cannot compare the source", "install git, and put it on PATH.")
