"""The mirror format: a folder that holds locked files under their hashes.

    mirror.json     {"format": 1}
    files/SHA256    each file of a lock
    python/         the tools' wheels, for pip's --find-links

The locks are its index, so one mirror serves any number of stacks and commits.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from verlforge.core.errors import UserError
from verlforge.core.files import write_atomically

FORMAT = 1
VARIABLE = "VERLFORGE_MIRROR_FOLDER"
_MARKER = "mirror.json"


@dataclass(frozen=True)
class MirrorFolder:
    path: Path

    @classmethod
    def configured(cls, environ: Mapping[str, str]) -> MirrorFolder | None:
        """Returns the mirror that this machine tries before any registry, if it has one."""
        if not (text := environ.get(VARIABLE)):
            return None
        if not Path(text).is_absolute():
            raise UserError(f"{VARIABLE}={text} is a relative path.", "set it to an absolute path.")
        if not Path(text, _MARKER).is_file():
            raise UserError(
                f"{VARIABLE}={text} is not a mirror: it has no {_MARKER}.",
                "mount or name the folder that //tools:mirror wrote, or unset the variable.",
            )
        return cls(Path(text))._checked()

    @classmethod
    def for_writing(cls, path: Path) -> MirrorFolder:
        """Opens a mirror, or creates one in a new or empty folder."""
        marker = path / _MARKER
        if not marker.is_file():
            # A new file system has lost+found, and a killed first export may leave a hidden file.
            others = (f for f in path.glob("[!.]*") if f.name != "lost+found")
            if any(f.is_file() for f in [path, *path.parents]) or any(others):
                raise UserError(
                    f"{path} is neither a mirror nor an empty folder.", "name a new folder."
                )
            path.mkdir(parents=True, exist_ok=True)
            write_atomically(marker, (json.dumps({"format": FORMAT}) + "\n").encode())
        mirror = cls(path)._checked()
        (path / "files").mkdir(exist_ok=True)
        return mirror

    @property
    def wheels(self) -> Path:
        return self.path / "python"

    def file(self, sha256: str) -> Path:
        """Returns the path for the file with this hash. The reader must check the content."""
        return self.path / "files" / sha256

    def _checked(self) -> MirrorFolder:
        marker = self.path / _MARKER
        try:
            found = json.loads(marker.read_bytes())["format"]
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(
                f"{marker} does not give the mirror's format.",
                f'restore the file. This release writes {{"format": {FORMAT}}}.',
            ) from error
        if found != FORMAT:
            raise UserError(
                f"{marker} has mirror format {found!r}; this release reads {FORMAT}.",
                "update verlforge to the release that wrote the mirror.",
            )
        return self
