"""What the readers of complete locks share."""

from collections.abc import Sequence
from pathlib import Path

from packaging.requirements import Requirement

from verlforge.config.requirements import entries
from verlforge.config.requirements.model import Requirements
from verlforge.config.requirements.pyproject_file import project_at
from verlforge.core.errors import UserError


def from_index(name: str, version: str | None, index: str | None, origin: str) -> Requirements:
    if not version:
        raise UserError(f"{origin}: {name} has no version.", "write the lock again.")
    pin = entries.line_of(entries.parsed(f"{name}=={version}", origin), origin)
    found = Requirements(wheels=[pin])
    return found + entries.index(index, origin, [name]) if index else found


def from_url(name: str, url: str, origin: str) -> Requirements:
    return entries.remote(entries.parsed(name, origin), url, origin)


def from_folder(name: str, folder: Path, origin: str) -> Requirements:
    return project_at(folder, entries.parsed(name, origin), origin)


def with_hashes(found: Requirements, hashes: Sequence[str | None], origin: str) -> Requirements:
    """`hashes` has ALGORITHM:HEX for each file. Some indexes give no SHA-256 for some files."""
    known = [each for each in hashes if each and each.startswith("sha256:")]
    if not known or len(known) < len(hashes):
        return found
    name = Requirement(found.wheels[0].text).name
    return entries.with_hashes(found, name, entries.sha256_hashes(known, origin))
