"""What the actions that write an image as one file are given."""

from dataclasses import dataclass
from pathlib import Path

from verlforge.plan.image_specs import ImageFiles


@dataclass(frozen=True)
class SquashfsSpec:
    image: ImageFiles
    mksquashfs: Path
    output: Path


@dataclass(frozen=True)
class SifSpec:
    squashfs: Path
    digest: Path
    output: Path
