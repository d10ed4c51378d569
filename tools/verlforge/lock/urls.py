"""Pins what is named by an upstream URL: files, wheels and git trees."""

import dataclasses
import json
import re
from collections.abc import Iterable
from urllib.parse import urldefrag

from packaging.utils import parse_wheel_filename

from verlforge.core.errors import UserError, report
from verlforge.core.lockfile import LockedFile
from verlforge.core.urls import filename_of
from verlforge.download.git import GitTree
from verlforge.download.http_clients import client_for
from verlforge.download.http_failures import server_fix
from verlforge.download.transfer import TransferError
from verlforge.lock.context import LockContext


class UrlResolver:
    """Pins what a URL gives when it is first locked. It must give the same bytes from then on."""

    def __init__(self, context: LockContext, kept: Iterable[LockedFile]) -> None:
        self._context = context
        self._known = [file for file in kept if "url" in file.details]

    def file(self, url: str, origin: str, name: str = "") -> LockedFile:
        name = name or re.sub(r"[^\w.+-]", "_", filename_of(url))
        return self._download("file", name, "", url, origin)

    def wheel(self, url: str, origin: str) -> LockedFile:
        name, version, *_ = parse_wheel_filename(filename_of(url))
        return self._download("wheel", name, str(version), url, origin)

    def git(self, name: str, version: str, url: str, revision: str, origin: str) -> LockedFile:
        """A tag stays at the commit that it had when it was first locked."""
        if pin := self._find("git", name, url=url, revision=revision):
            return dataclasses.replace(pin, version=version or pin.details["commit"])
        report(f"Downloading {revision} of {url}")
        context, fix = self._context, f"correct `git` or `revision` in {origin}."
        tree = GitTree(url, revision, context.settings, context.store, fix)
        tree.write_archive(archive := context.store.scratch() / f"{name}-{tree.commit[:12]}.tar")
        details = {"url": url, "revision": revision, "commit": tree.commit}
        if tree.submodules:
            details["submodules"] = json.dumps(tree.submodules)
        self._known.append(context.adopted(archive, "git", name, version or tree.commit, **details))
        return self._known[-1]

    def _download(self, kind: str, name: str, version: str, link: str, origin: str) -> LockedFile:
        url, fragment = urldefrag(link)
        if not (pin := self._find(kind, name, url=url)):
            report(f"Downloading {url}")
            settings = self._context.settings
            copy = self._context.store.scratch() / (filename_of(url).lstrip(".") or name)
            try:
                client_for(kind, settings).save(settings.mirrored(url), copy)
            except TransferError as error:
                fix = server_fix(str(error), "VERLFORGE_MIRRORS") or f"correct the URL in {origin}."
                raise UserError(f"{origin}: cannot download {error}", fix) from error
            self._known.append(pin := self._context.adopted(copy, kind, name, version, url=url))
        if fragment.startswith("sha256=") and fragment.lower() != f"sha256={pin.sha256}":
            raise UserError(
                f"{origin}: {url} has SHA-256 {pin.sha256}, not the one after its #.",
                "check upstream which hash is right, and correct the URL. "
                f"`--upgrade {name}` downloads the file again.",
            )
        return pin

    def _find(self, kind: str, name: str, **details: str) -> LockedFile | None:
        same = (file for file in self._known if (file.kind, file.name) == (kind, name))
        return next((file for file in same if details.items() <= file.details.items()), None)
