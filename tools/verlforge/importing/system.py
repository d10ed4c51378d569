"""Finds out an image's distribution, Python and packages by reading its files."""

import json
import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from verlforge.archive.python_layout import PythonLayout
from verlforge.audit.files import Files
from verlforge.config.stack import Base
from verlforge.core.lockfile import Lock
from verlforge.lock.base import resolve_base
from verlforge.lock.context import LockContext
from verlforge.sandbox.base_image import flattened

PYTHONS = ("3.10", "3.11", "3.12", "3.13")
DOCKERS_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_USUAL_FOLDERS = r"/(etc|home|opt|root|tmp|var)?|(/usr(/local)?)?(/(s?bin|lib|include|share))?"
RELEASES = {
    "bullseye": ("debian", "11", "3.9"),
    "bookworm": ("debian", "12", "3.11"),
    "trixie": ("debian", "13", "3.13"),
    "focal": ("ubuntu", "20.04", "3.8"),
    "jammy": ("ubuntu", "22.04", "3.10"),
    "noble": ("ubuntu", "24.04", "3.12"),
}
"""Each suite's distribution, number and version of python3."""


@dataclass(frozen=True)
class Python:
    program: str
    version: str


@dataclass(frozen=True)
class System:
    """Without `files`, all that is known is the image's name."""

    reference: str
    config: Mapping[str, Any] = field(default_factory=dict)
    files: Files | None = None

    @classmethod
    def pulled(cls, reference: str, context: LockContext, origin: str) -> "System":
        """Downloads the image into the store, where locking finds it again."""
        base = resolve_base(Base(image=reference), PythonLayout(), Lock({}, {}), context, origin)
        [config] = context.downloaded([base.locked.config])
        tree = flattened(context.store, context.downloaded(base.locked.layers))
        return cls(reference, json.loads(config.read_bytes()), Files([tree]))

    @property
    def settings(self) -> Mapping[str, Any]:
        return self.config.get("config") or {}

    @property
    def env(self) -> dict[str, str]:
        assignments = (text.partition("=")[::2] for text in self.settings.get("Env") or [])
        return {"PATH": DOCKERS_PATH, **dict(assignments)}

    def has(self, path: str) -> bool:
        return bool(self.files and self.files.resolve(path))

    def is_folder(self, path: str) -> bool:
        if not self.files:
            return bool(re.fullmatch(_USUAL_FOLDERS, path))
        return self.has(path) and not self.files.on_host(path)

    def release(self) -> tuple[str, str] | None:
        """Returns the distribution and its suite, if that is Debian or Ubuntu."""
        if not self.files:
            return _release_in(self.reference)
        lines = re.findall(r"(?m)^(\w+)=[\"']?([\w.-]*)", self.files.text("/etc/os-release"))
        name, suite = dict(lines).get("ID"), dict(lines).get("VERSION_CODENAME")
        return (name, suite) if name in ("debian", "ubuntu") and suite else None

    def python(self, program: str, search_path: str) -> Python | None:
        """Finds the interpreter that is `program`, or that runs it."""
        if not (files := self.files):
            tag = re.search(r"(?:^|/)python:(3\.\d+)", self.reference)
            return Python("/usr/local/bin/python3", tag[1]) if tag else None
        found = (posixpath.join(folder, program) for folder in search_path.split(":"))
        if not (path := next(filter(files.on_host, found), None)):
            return None
        if not posixpath.basename(path).startswith("python"):
            first_line = re.match(r"#!(.*python.*)", files.text(path))
            named = shlex.split(first_line[1])[0] if first_line else ""
            is_direct = posixpath.basename(named).startswith("python")
            return self.python(named if is_direct else "python3", search_path)
        if files.resolve(usual := f"{posixpath.dirname(path)}/python3") == files.resolve(path):
            path = usual
        prefix = posixpath.dirname(posixpath.dirname(path))
        clues = [files.resolve(path) or "", *files.children(f"{prefix}/lib")]
        versions = (re.search(r"/python(\d\.\d+)$", clue) for clue in clues)
        return next((Python(path, version[1]) for version in versions if version), None)

    def distributions(self, python: Python) -> Iterator[str]:
        """Yields the metadata folders of the packages that no deb installed."""
        prefix = posixpath.dirname(posixpath.dirname(python.program))
        lib = f"lib/python{python.version}"
        folders = [f"{prefix}/{lib}/site-packages", f"{prefix}/local/{lib}/dist-packages"]
        for folder in [f"/root/.local/{lib}/site-packages", *folders] if self.files else []:
            children = self.files.children(folder) if self.files else []
            yield from (child for child in children if child.endswith((".dist-info", ".egg-info")))


def _release_in(reference: str) -> tuple[str, str] | None:
    for suite, (name, number, _) in RELEASES.items():
        digits = number.replace(".", r"\.?")
        if re.search(rf"\b{suite}\b|{name}[:-]?{digits}(?!\d)", reference):
            return name, suite
    return None


def apt_settings(distribution: str, suite: str) -> dict[str, Any]:
    """Returns the archives that the distribution's own images use, as far as a stack reads them."""
    if distribution == "debian":
        return {"suites": [suite]}
    suites = [suite, f"{suite}-updates", f"{suite}-security"]
    components = ["main", "restricted", "universe", "multiverse"]
    return {"distribution": distribution, "suites": suites, "components": components}
