"""Remembers which repository of a registry has each blob, so that a sibling can mount it."""

import contextlib
import json
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

from verlforge.core.files import write_atomically

_MOST_BLOBS = 2000


class PushHistory:
    """It only gives hints, so a file that is damaged or cannot be written stops no push."""

    def __init__(self, cache: Path, registry: str) -> None:
        self._file = cache / "pushed" / f"{quote(registry, safe='')}.json"
        self._repositories: dict[str, str] = {}
        with contextlib.suppress(OSError, ValueError, AttributeError):
            saved = json.loads(self._file.read_bytes())
            self._repositories = {digest: str(name) for digest, name in saved.items()}

    def repository_with(self, digest: str) -> str:
        return self._repositories.get(digest, "")

    def add(self, repository: str, digests: Iterable[str]) -> None:
        added = dict.fromkeys(digests, repository)
        older = [item for item in self._repositories.items() if item[0] not in added]
        self._repositories = dict(older[-_MOST_BLOBS:]) | added
        with contextlib.suppress(OSError):
            self._file.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(self._file, json.dumps(self._repositories).encode())
