"""The image and the settings that every check is given."""

from collections.abc import Sequence
from dataclasses import dataclass

from verlforge.audit.image import Image
from verlforge.audit.packages import Packages
from verlforge.audit.python import Python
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
