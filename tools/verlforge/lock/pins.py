"""Reads the annotated pins that uv and pip-tools write."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from pathlib import Path

from packaging.utils import canonicalize_name


@dataclass(frozen=True)
class Pins:
    versions: dict[str, str] = field(default_factory=dict)
    """A package that is not from an index is left out here."""
    requirers: dict[str, list[str]] = field(default_factory=dict)
    asked_for: set[str] = field(default_factory=set)
    """The packages that the input file names."""

    @classmethod
    def read(cls, file: Path) -> Pins:
        pins, name = cls(), ""
        for line in file.read_text("utf-8-sig").splitlines():
            if pin := re.match(r"(\w[\w.-]*)(?:==([^\s;]+))?", line):
                pins.requirers[name := canonicalize_name(pin[1])] = []
                pins.versions.update({name: pin[2]} if pin[2] else {})
            elif name and (via := re.fullmatch(r" +#(?: via|  ) (-r .*|\w[\w.-]*)", line)):
                if via[1].startswith("-r "):
                    pins.asked_for.add(name)
                else:
                    pins.requirers[name].append(via[1])
        return pins
