"""Reads from a lock which debs require which."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from debian.deb822 import PkgRelation

from verlforge.core.lockfile import LockedFile


@dataclass(frozen=True)
class DebRelation:
    requirer: LockedFile
    required: str
    upper_bound: str
    """The relation's text, if it rules out newer versions."""


def deb_relations(debs: Sequence[LockedFile]) -> Iterator[DebRelation]:
    """Of a relation's alternatives, only the first that the lock has counts, as it does for apt."""
    providers: dict[str, list[str]] = {}
    for deb in debs:
        for [virtual] in _parsed(deb, "Provides"):
            providers.setdefault(virtual["name"], []).append(deb.name)
    providers |= {deb.name: [deb.name] for deb in debs}
    for deb in debs:
        for alternatives in [*_parsed(deb, "Pre-Depends"), *_parsed(deb, "Depends")]:
            if chosen := next((each for each in alternatives if each["name"] in providers), None):
                is_bound = chosen["version"] and chosen["version"][0] in ("=", "<=", "<<")
                bound = PkgRelation.str([[chosen]]) if is_bound else ""
                yield from (DebRelation(deb, name, bound) for name in providers[chosen["name"]])


def _parsed(deb: LockedFile, field: str) -> "list[list[PkgRelation.ParsedRelation]]":
    return PkgRelation.parse_relations(deb.details[field]) if field in deb.details else []
