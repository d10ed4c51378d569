"""Which package each of an image's files belongs to."""

import json
import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from debian.deb822 import Deb822

from verlforge.audit.files import Files
from verlforge.audit.python import Python

NO_PACKAGE = "(no package)"


@dataclass(frozen=True, eq=False)
class Package:
    kind: str
    name: str
    version: str
    files: Collection[str]
    """These come from the package's own records, so they include deleted files."""


class Packages:
    def __init__(self, files: Files, python: Python | None) -> None:
        self._files = files
        distributions = python.all if python else []
        self.all: Sequence[Package] = [
            *_conda_packages(files),
            *(Package("python", d.name, d.version, d.files) for d in reversed(distributions)),
            *_debs(files),
        ]
        self._owners = {path: package for package in self.all for path in package.files}

    def of(self, path: str) -> Package | None:
        # Bytecode is seldom listed.
        source = re.sub(r"/__pycache__(/[^/.]+)\.[^/]*\.pyc$", r"\1.py", path)
        return self._owners.get(source) or self._owners.get(self._files.resolve(path) or "")

    def name_of(self, path: str) -> str:
        return package.name if (package := self.of(path)) else NO_PACKAGE


def _debs(files: Files) -> Iterator[Package]:
    status = files.text("/var/lib/dpkg/status")
    merged = files.link_target("/lib") is not None
    for stanza in Deb822.iter_paragraphs(status, use_apt_pkg=False):
        if stanza.get("Status", "").endswith(" installed"):
            stem = f"/var/lib/dpkg/info/{stanza['Package']}"
            listed = files.text(f"{stem}:{stanza.get('Architecture')}.list")
            listed = listed or files.text(f"{stem}.list")
            listed = re.sub(r"(?m)^(?=/(s?bin|lib\w*)/)", "/usr", listed) if merged else listed
            yield Package("deb", stanza["Package"], stanza.get("Version", ""), listed.splitlines())


def _conda_packages(files: Files) -> Iterator[Package]:
    for folder in (path for path in files.nodes if path.endswith("/conda-meta")):
        for record in (path for path in files.children(folder) if path.endswith(".json")):
            try:
                fields, prefix = json.loads(files.text(record)), posixpath.dirname(folder)
                paths = [f"{prefix}/{path}" for path in fields["files"]]
                yield Package("conda", fields["name"], fields["version"], paths)
            except (ValueError, KeyError, TypeError):
                continue
