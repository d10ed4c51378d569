"""A layer's file list: one JSON array for each path. Every edit of an image reads all of them."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from json.encoder import encode_basestring_ascii as quoted
from pathlib import Path
from typing import NamedTuple

from verlforge.archive.entry import Entry

AWAITED_IDS = range(3_900_000_000, 3_901_000_000)
"""In a listing, these stand for the owners that no step has created yet. The layer has root."""
_BLOCK_BYTES = 1 << 19
# These start with plain text, which is searched quickly. JSON escapes the quotes in a path.
_FOLDER_OR_LINK = re.compile(r'", "(?:folder|symlink|hardlink)", \d')
_PATH = re.compile(r'\n\["([^"\\]*+(?:\\.[^"\\]*+)*+)"')


class Listed(NamedTuple):
    path: str
    kind: str
    mode: int
    size: int
    content: str
    """A file's size and CRC-32, or a symbolic link's target. It is empty for a folder."""
    owner: str
    """The package that the path comes from."""
    uid: int = 0
    gid: int = 0

    @classmethod
    def of(cls, entry: Entry, content: str, owner: str) -> "Listed":
        kind = entry.kind.value
        return cls(entry.path, kind, entry.mode, entry.size, content, owner, entry.uid, entry.gid)

    def line(self) -> str:
        """Gives what `json.dumps` would, in half the time."""
        path, kind, mode, size, content, owner, uid, gid = self
        texts = f"{quoted(content)}, {quoted(owner)}"
        return f'[{quoted(path)}, "{kind}", {mode}, {size}, {texts}, {uid}, {gid}]\n'


def read_listing(path: Path) -> Iterator[Listed]:
    with path.open(encoding="utf-8") as lines:
        yield from (Listed(*json.loads(line)) for line in lines)


def read_folders_and_links(path: Path) -> Iterator[Listed]:
    for block in _blocks(path):
        found = _lines_at(block, (match.start() for match in _FOLDER_OR_LINK.finditer(block)))
        yield from (listed for listed in found if listed.kind != "file")


def read_named(path: Path, names: Collection[str]) -> Iterator[Listed]:
    """Parses only the whiteouts, and the lines of paths whose last part is one of `names`."""
    endings = "|".join(re.escape(quoted(name)[1:]) for name in names)
    patterns = [re.compile(rf"{start}(?:\.wh\.|(?:{endings}), )") for start in ("/", r'\n\["')]
    for block in _blocks(path):
        found = sorted(match.end() for pattern in patterns for match in pattern.finditer(block))
        for listed in _lines_at(block, found):
            if (name := listed.path.rpartition("/")[2]) in names or name.startswith(".wh."):
                yield listed


def read_paths(path: Path) -> Iterator[list[str]]:
    """Gives the paths in batches, as JSON spells them."""
    return map(_PATH.findall, _blocks(path))


def read_chosen(path: Path, spelled: set[str]) -> Iterator[Listed]:
    """Parses only the lines of these paths, which are spelled as `read_paths` gives them."""
    for block in _blocks(path):
        if not spelled.isdisjoint(paths := _PATH.findall(block)):
            lines = zip(paths, block[1:-1].split("\n"), strict=True)
            yield from (Listed(*json.loads(line)) for name, line in lines if name in spelled)


def _blocks(path: Path) -> Iterator[str]:
    """Gives whole lines, with a line break before the first too."""
    with path.open(encoding="utf-8") as text:
        while block := text.read(_BLOCK_BYTES):
            yield f"\n{block}{text.readline()}"


def _lines_at(block: str, offsets: Iterable[int]) -> Iterator[Listed]:
    starts = dict.fromkeys(block.rfind("\n", 0, offset) + 1 for offset in offsets)
    lines = ",".join(block[start : block.index("\n", start)] for start in starts)
    return map(Listed._make, json.loads(f"[{lines}]"))
