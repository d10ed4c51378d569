"""Finds what is installed in an image by reading its layers, whoever made them.

A layer is read once, as a stream, and the store keeps what was found in it.
"""

import dataclasses
import functools
import hashlib
import json
import multiprocessing
import posixpath
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from verlforge.archive.entry import Entry, Kind
from verlforge.archive.layers import hidden_by
from verlforge.archive.limits import whole_content
from verlforge.archive.package import package_entries, reading
from verlforge.archive.python_layout import PythonLayout
from verlforge.core.action import read_spec
from verlforge.core.host.settings import HostSettings
from verlforge.oci.built import BuiltImage
from verlforge.oci.merged import followed
from verlforge.oci.supply import embedded, records
from verlforge.oci.supply.records import Found
from verlforge.sandbox.store import Store

_JOBS = 2
_RECORDS: dict[str, Callable[[str], Iterable[Found]]] = {
    "python": records.python_packages,
    "conda": records.conda_packages,
    "npm": records.npm_packages,
    "dpkg": records.debs,
}
_PATHS = re.compile(
    r"(?P<python>.*(?:\.dist-info/METADATA|(?:\.egg-info|/EGG-INFO)/PKG-INFO|\.egg-info))"
    r"|(?P<conda>.*/conda-meta/[^/]+\.json)"
    r"|(?P<npm>.*/package\.json)"
    r"|(?P<dpkg>var/lib/dpkg/status(?:\.d/[^/]+)?)"
    r"|(?P<copyright>usr/share/doc/[^/]+/copyright)"
    r"|(?P<text>(?:etc|usr/lib)/os-release|etc/debian_version)"
    r"|(?P<jar>.*\.[jw]ar)"
    rf"|(?P<bundled>{embedded.BUNDLED_PATH})"
)
_LINKS = re.compile(r"usr/share/doc/[^/]+(/copyright)?|etc/os-release")


@dataclass(frozen=True)
class FileFacts:
    packages: list[Found] = field(default_factory=list)
    licenses: list[str] = field(default_factory=list)
    text: str = ""
    link: str = ""


@dataclass(frozen=True)
class _LayerFacts:
    hidden: list[str]
    """What its whiteouts delete. A path that ends with a slash is a folder that is emptied."""
    files: dict[str, FileFacts]


class Contents:
    """The files that matter to a bill of materials, as a container sees them."""

    def __init__(self, image: BuiltImage, settings: HostSettings) -> None:
        self.files: dict[str, FileFacts] = {}
        _, *layers = image.blobs()
        with ProcessPoolExecutor(_JOBS, multiprocessing.get_context("fork")) as pool:
            for layer in pool.map(functools.partial(_stored_facts, settings), layers):
                gone = tuple(path if path[-1:] in "/" else f"{path}/" for path in layer.hidden)
                kept = {p: each for p, each in self.files.items() if not f"{p}/".startswith(gone)}
                self.files = kept | layer.files

    def at(self, path: str) -> FileFacts:
        real = followed(path, lambda step: self.files.get(step, FileFacts()).link or None)
        return self.files.get(real or "", FileFacts())


def _stored_facts(settings: HostSettings, layer: tuple[str, Path]) -> _LayerFacts:
    digest, blob = layer
    with Store(settings) as store:

        def fill(folder: Path) -> None:
            folder.mkdir()
            with reading(blob):
                facts = _read_layer(package_entries(blob, PythonLayout()), folder)
            (folder / "facts.json").write_text(json.dumps(dataclasses.asdict(facts)))

        code = b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))
        folder = store.tree(["contents", hashlib.sha256(code).hexdigest(), digest], fill)
        return read_spec(_LayerFacts, folder / "facts.json")


def _read_layer(entries: Iterable[Entry], scratch: Path) -> _LayerFacts:
    facts = _LayerFacts([], {})
    for entry in entries:
        folder, name = posixpath.split(entry.path)
        if hidden := hidden_by(entry.path):
            facts.hidden.append(posixpath.join(folder, "") if name == ".wh..wh..opq" else hidden)
        elif entry.kind is Kind.FILE and (found := _read_file(entry, scratch)):
            facts.files[entry.path] = found
        elif entry.kind is Kind.HARDLINK and entry.target in facts.files:
            facts.files[entry.path] = facts.files[entry.target]
        elif entry.kind is Kind.SYMLINK and _LINKS.fullmatch(entry.path):
            facts.files[entry.path] = FileFacts(link=entry.target)
    return facts


def _read_file(entry: Entry, scratch: Path) -> FileFacts | None:
    kind = (match := _PATHS.fullmatch(entry.path)) and match.lastgroup
    if kind == "bundled":
        name = posixpath.basename(entry.path)
        return FileFacts(list(embedded.in_bundled_library(name, whole_content(entry))))
    if kind and kind != "jar":
        text = whole_content(entry).decode("utf-8-sig", "replace").replace("\r\n", "\n")
        if kind == "copyright":
            return FileFacts(licenses=records.deb_licenses(text))
        return FileFacts(text=text) if kind == "text" else FileFacts(list(_RECORDS[kind](text)))
    if not (kind or entry.mode & 0o111 or ".so" in posixpath.basename(entry.path)):
        return None
    chunks: Iterator[bytes] = iter(entry.chunks)
    if not (first := next(chunks, b"")).startswith(b"PK" if kind else b"\x7fELF"):
        return None
    with tempfile.TemporaryFile(dir=scratch) as copy:  # Both formats have their index at the end.
        copy.write(first)
        copy.writelines(chunks)
        return FileFacts(list((embedded.in_jar if kind else embedded.in_program)(copy)))
