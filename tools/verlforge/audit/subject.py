"""The image and the settings that every check is given."""

from collections.abc import Sequence
from dataclasses import dataclass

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

    @property
    def chosen(self) -> list[Distribution]:
        """The distributions that the image's author asked for. Their code is checked in depth."""
        if not self.python:
            return []
        installed = self.python.installed
        names: set[str] = {"verl", *map(canonicalize_name, self.settings.packages)}
        if "verlforge.vendor" not in (self.image.settings.get("Labels") or {}):
            names |= installed.keys() - _required(self.python)
        return [installed[name] for name in sorted(names & installed.keys())]


def _required(python: Python) -> set[str]:
    """A requirement that only an extra has does not count, since the extra may not be in use."""
    markers = {**python.markers, "extra": ""}
    return {
        canonicalize_name(requirement.name)
        for distribution in python.installed.values()
        for requirement in distribution.requires
        if not requirement.marker or requirement.marker.evaluate(markers)
    }
