"""Follows `git clone` and `git checkout`, so that installing a clone becomes a git requirement."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from verlforge.config.requirements.entries import git_url
from verlforge.importing.copies import absolute, is_within
from verlforge.importing.draft import Draft, Kind
from verlforge.importing.options import split_options

_WITH_VALUE = ("--branch", "--depth", "-C", "-c", "-j", "--jobs", "--origin", "-o", "--filter")


@dataclass
class Clone:
    url: str
    revision: str
    origin: str
    quote: str
    is_installed: bool = False


@dataclass
class Clones:
    by_folder: dict[str, Clone] = field(default_factory=dict)

    def translate(self, words: Sequence[str], folder: str, origin: str, quote: str) -> bool:
        options, rest = split_options(words[1:], _WITH_VALUE, {"-b": "--branch"})
        folder, action = absolute(folder, dict(options).get("-C", ".")), "".join(rest[:1])
        if action == "clone" and rest[1:] and re.match(r"\w+://|git@", rest[1]):
            name = posixpath.basename(rest[1].rstrip("/")).removesuffix(".git")
            clone = Clone(rest[1], dict(options).get("--branch", ""), origin, quote)
            self.by_folder[absolute(folder, (*rest[2:], name)[0])] = clone
            return True
        if not (top := self._top_of(folder)):
            return False
        if action in ("checkout", "switch", "reset") and len(rest) == 2 and rest[1] != "FETCH_HEAD":
            self.by_folder[top].revision = re.sub("^(tags|origin)/", "", rest[1])
            return True
        return action == "submodule"  # A git requirement always has its submodules.

    def _top_of(self, path: str) -> str | None:
        return next((top for top in reversed(self.by_folder) if is_within(path, top)), None)

    def has(self, path: str) -> bool:
        return bool(self._top_of(path))

    def install(self, path: str) -> str:
        """Returns the URL with which pip would install this folder."""
        clone = self.by_folder[top := self._top_of(path) or ""]
        clone.is_installed = True
        url = re.sub(r"^git@([^:/]+):", r"ssh://git@\1/", clone.url)
        return git_url(url, clone.revision, path.removeprefix(top).strip("/"))

    def report(self, draft: Draft) -> None:
        for folder, clone in self.by_folder.items():
            if clone.is_installed:
                advice = (
                    f"Its package is under `wheels`, and the image has no {folder}. If the build "
                    "needs patches, variables or the image's packages, make it a native package."
                )
            else:
                advice = (
                    f"`run` has no network, so the image has no {folder}. Make it a native package "
                    f"with `source.git` and the revision {clone.revision or 'that you want'}."
                )
            kind = Kind.DIFFERS if clone.is_installed else Kind.TO_DO
            draft.note(kind, clone.origin, clone.quote, advice)
