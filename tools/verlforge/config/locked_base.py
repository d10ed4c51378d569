"""What a lock knows of a base image: one record for its configuration, and one per layer."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from verlforge.archive.python_layout import PythonLayout
from verlforge.core.lockfile import BASE_SET, Lock, LockedFile

NAME = "base"
"""The name of the configuration's record, whose version is the image's digest."""


@dataclass(frozen=True)
class LockedBase:
    config: LockedFile
    layers: Sequence[LockedFile]
    """The layers from the bottom up. A layer may occur twice."""
    python: PythonLayout
    paths: Mapping[str, str]
    """The image's variables that end in PATH. Others may hold secrets, so they are not locked."""
    provides: Mapping[str, str]
    """The version of each Python package, if its Python is used."""

    @classmethod
    def of(cls, lock: Lock) -> LockedBase | None:
        files = {file.name: file for file in lock.files(BASE_SET)}
        if not (config := files.get(NAME)):
            return None
        details = config.details
        return cls(
            config,
            [files[name] for name in details["layers"].split()],
            PythonLayout(**json.loads(details["python"])),
            json.loads(details["paths"]),
            dict(pair.split("==") for pair in details["provides"].split()),
        )

    def records(self) -> list[LockedFile]:
        details = {
            **self.config.details,
            "layers": " ".join(layer.name for layer in self.layers),
            "python": json.dumps(dataclasses.asdict(self.python)),
            "paths": json.dumps(self.paths),
            "provides": " ".join(f"{name}=={v}" for name, v in sorted(self.provides.items())),
        }
        return [dataclasses.replace(self.config, details=details), *dict.fromkeys(self.layers)]

    def replaced_by(self, files: Iterable[LockedFile]) -> list[str]:
        """Returns the names of the base's Python packages that these files replace."""
        return sorted({f.name for f in files if f.kind != "deb"} & self.provides.keys())
