"""The lock format: every file that a stack needs, by hash and without a registry's URL.

A file that comes straight from an upstream project, not from a registry, has its URL under `url`.
A file from one of the stack's own `indexes` has that index's URL under `index`.
"""

from __future__ import annotations

import contextlib
import dataclasses
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from verlforge.core.errors import UserError
from verlforge.core.files import write_atomically

FORMAT = 1
KINDS = ("deb", "conda", "wheel", "sdist", "git", "file", "blob")
IMAGE_SET = "image"
BASE_SET = "base"
KEYS_SET = "keys"
_DOWNLOAD_DETAILS = ("seen", "snapshot", "url", "commit", "index")
_REQUIRED_DETAILS = {
    "deb": ("suite",),
    "conda": ("build",),
    "git": ("url", "commit"),
    "file": ("url",),
    "blob": ("url", "type"),
}
_BASE_DETAILS = ("url", "layers", "python", "paths", "provides")


@dataclass(frozen=True)
class LockedFile:
    """One download."""

    kind: str
    name: str
    version: str
    path: str
    """The file's path inside its registry. For PyPI that is PROJECT/FILENAME."""
    size: int
    sha256: str
    details: Mapping[str, str] = field(default_factory=dict, hash=False)
    """What later steps must know without opening the file."""

    @property
    def filename(self) -> str:
        return PurePosixPath(self.path).name

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> LockedFile:
        file = cls(**record)
        texts = (file.name, file.version, file.path, file.sha256)
        if not (
            all(isinstance(text, str) and text for text in texts)
            and file.kind in KINDS
            and isinstance(file.size, int)
            and isinstance(file.details, dict)
            and all(isinstance(text, str) for text in file.details.values())
            and re.fullmatch("[0-9a-f]{64}", file.sha256)
            # These become the names of a target and of its file.
            and re.fullmatch(r"\w[\w.+-]*", file.name, re.ASCII)
            and re.fullmatch(r"(?!\.\.?$)[^\0-\x1f\\]+", file.path.rpartition("/")[2])
        ):
            raise ValueError(f"the record of {file.name} has a malformed field")
        return file

    def for_fetching(self) -> LockedFile:
        """Returns the record without the details that only resolving needs."""
        details = {k: v for k, v in self.details.items() if k in _DOWNLOAD_DETAILS}
        return dataclasses.replace(self, details=details)

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value != {}}


@dataclass(frozen=True)
class Lock:
    """Named sets of files: the image, and the root and source of each build."""

    requested: Mapping[str, str]
    """A digest of each part of the stack that was resolved, to tell when it is out of date."""
    sets: Mapping[str, list[LockedFile]]

    def files(self, set_name: str, *kinds: str) -> list[LockedFile]:
        return [f for f in self.sets.get(set_name, []) if not kinds or f.kind in kinds]


def in_order(files: Iterable[LockedFile]) -> list[LockedFile]:
    return sorted(files, key=lambda f: (KINDS.index(f.kind), f.name, f.version, f.path))


@contextlib.contextmanager
def lock_document(path: Path, known_format: int) -> Iterator[Any]:
    """Yields a lock's JSON, and reports any error in reading its fields as a damaged lock."""
    try:
        document = json.loads(path.read_text(encoding="utf-8-sig"))
        if document["format"] != known_format:
            raise UserError(
                f"{path} has lock format {document['format']}; this release reads {known_format}.",
                "update verlforge to the release that wrote the lock.",
            )
        yield document
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise UserError(
            f"{path} is not a valid lock: {cause}.",
            "restore it from git (after a merge conflict, take either side), then run "
            "`tools/bazel run //tools:lock -- all`.",
        ) from error


def read_lock(path: Path) -> Lock:
    with lock_document(path, FORMAT) as document:
        sets: dict[str, list[LockedFile]] = {}
        for record in map(dict, document["files"]):
            set_names = record.pop("sets")
            file = _with_its_details(record)
            for set_name in set_names:
                sets.setdefault(set_name, []).append(file)
        return Lock(dict(document["requested"]), sets)


def _with_its_details(record: Mapping[str, Any]) -> LockedFile:
    file = LockedFile.from_json(record)
    is_base = (file.kind, file.name) == ("blob", "base")
    for key in _BASE_DETAILS if is_base else _REQUIRED_DETAILS.get(file.kind, ()):
        if key not in file.details:
            raise ValueError(f"the record of {file.name} lacks details.{key}")
    return file


def write_lock(path: Path, lock: Lock) -> None:
    """Writes one line per file, so that a diff shows one line per changed package."""
    users: dict[LockedFile, list[str]] = {}
    for set_name, files in sorted(lock.sets.items()):
        for file in files:
            users.setdefault(file, []).append(set_name)
    records = ",\n".join(json.dumps({**f.to_json(), "sets": users[f]}) for f in in_order(users))
    requested = json.dumps(lock.requested, indent=1, sort_keys=True)
    text = f'{{\n"format": {FORMAT},\n"requested": {requested},\n"files": [\n{records}\n]\n}}\n'
    write_atomically(path, text.encode())
