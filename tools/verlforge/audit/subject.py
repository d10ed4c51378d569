"""The image and the settings that every check is given."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from packaging.utils import canonicalize_name

from verlforge.audit.image import Image
from verlforge.audit.packages import Packages
from verlforge.audit.python import Distribution, Python
from verlforge.config.audit import AuditSettings


@dataclass(frozen=True)
class Subject:
    image: Image
    python: Python | None
    packages: Packages
    vendor: str
    """It is empty if neither an argument, a label nor torch names a vendor."""
    architectures: Sequence[str]
    settings: AuditSettings
    host_paths: Sequence[str]
    """Folders of the machine that built the image."""
    _shared: dict[object, Any] = field(default_factory=dict, init=False, repr=False)
    _locks: dict[object, threading.Lock] = field(default_factory=dict, init=False, repr=False)

    def once[T](self, work: Callable[[Subject], T]) -> T:
        """Does work that several checks need only once, even if they ask at the same time."""
        with self._locks.setdefault(work, threading.Lock()):
            if work not in self._shared:
                self._shared[work] = work(self)
            result: T = self._shared[work]
            return result

    @property
    def named(self) -> set[str]:
        """The names of the distributions that are chosen in any image."""
        return {"verl", *map(canonicalize_name, self.settings.packages)}

    @property
    def chosen(self) -> list[Distribution]:
        """The distributions that the image's author asked for. Their code is checked in depth."""
        if not self.python:
            return []
        installed = self.python.installed
        names = self.named
        if "verlforge.vendor" not in (self.image.settings.get("Labels") or {}):
            required = {other.name for d in installed.values() for other in self.required_by(d)}
            names |= installed.keys() - required
        return [installed[name] for name in sorted(names & installed.keys())]

    def required_by(self, distribution: Distribution) -> list[Distribution]:
        """A requirement that only an extra has does not count, since it may not be in use."""
        if not (python := self.python):
            return []
        markers = {**python.markers, "extra": ""}
        needed = (r for r in distribution.requires if not r.marker or r.marker.evaluate(markers))
        names = (canonicalize_name(requirement.name) for requirement in needed)
        return [python.installed[name] for name in names if name in python.installed]
