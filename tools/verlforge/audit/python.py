"""An image's Python and the distributions that it sees."""

from __future__ import annotations

import csv
import email
import functools
import json
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from verlforge.audit import programs
from verlforge.audit.files import Files
from verlforge.audit.image import WORK, Image
from verlforge.core.errors import UserError

_START_SECONDS = 120
NEEDS_DRIVER = re.compile(
    r"lib(cuda|nvidia-[\w-]+|nvcuvid|nvoptix)\.so|/dev/kfd|rocminfo|NVML Shared Library"
    r"|no NVIDIA driver|No (CUDA|HIP) GPUs|no (CUDA|ROCm)-capable device|\b0 active drivers"
    r"|driver version is insufficient"
)
"""Matches the driver's libraries, and the errors of code that finds no GPU."""


@dataclass(frozen=True, eq=False)
class Distribution:
    name: str
    version: str
    info: str
    """Its .dist-info or .egg-info."""
    requires: Sequence[Requirement]
    files: Mapping[str, str]
    """The paths in its RECORD, even deleted ones, each with its hash or an empty string."""
    top_level: Sequence[str]

    @property
    def site(self) -> str:
        return posixpath.dirname(self.info)


class Python:
    def __init__(self, image: Image, program: str) -> None:
        self._image, self._program = image, program
        [facts] = self.ask(["probe.py"], None)
        self.executable: str = facts["executable"]
        self.suffixes: list[str] = facts["suffixes"]
        self.markers: dict[str, str] = facts["markers"]
        folders = (image.files.resolve(folder) for folder in facts["path"] if folder)
        self.sites = list(dict.fromkeys(filter(None, folders)))
        self.all = [d for site in self.sites for d in _distributions(image.files, site)]
        self.installed = {d.name: d for d in reversed(self.all)}
        """If two distributions have one name, this holds the one that Python imports."""
        self.needed_by = functools.cache(self._needed_by)

    @classmethod
    def of(cls, image: Image, program: str = "") -> Python | None:
        """Returns the image's Python, which by default is the first on its PATH.

        If that one is broken, there is none, and the `python` check says why.
        """
        if not image.files.on_host("/bin/sh"):
            return None
        if program:
            return cls(image, program)
        program = programs.first_python(image)
        is_broken = not program or programs.fault_of(image, program) or start_error(image, program)
        return None if is_broken else cls(image, program)

    def ask(self, modules: Sequence[str], request: Any) -> list[dict[str, Any]]:
        """Runs the first of these files of ours, which may import the others, on this Python.

        It reads request.json in the folder that it is given, and appends JSON lines to `answers`.
        """
        given = {name: Path(__file__).with_name(name).read_text() for name in modules}
        given |= {"request.json": json.dumps(request), "answers": ""}
        # The output goes to a file, because a process that an import started could block a pipe.
        script = f'"$0" {WORK}/{modules[0]} {WORK} > {WORK}/log 2>&1'
        _, read = self._image.run(["sh", "-c", script, self._program], given)
        answers = list(map(json.loads, read("answers").splitlines()))
        if not (answers and answers.pop() == {"done": True}):
            said = read("log").strip().splitlines()[-10:]
            raise UserError(
                "\n    ".join([f"{self._program} failed in the image:", *said]),
                "fix the error above in the image's Python, or choose another Python of version "
                "3.8 or later with --python.",
            )
        return answers

    def _needed_by(self, name: str) -> list[Distribution]:
        """Returns the distribution and all that it requires, nearest first."""
        found = [self.installed[name]] if name in self.installed else []
        for distribution in found:
            names = (canonicalize_name(each.name) for each in distribution.requires)
            others = (self.installed[other] for other in names if other in self.installed)
            found += [other for other in dict.fromkeys(others) if other not in found]
        return found


def start_error(image: Image, program: str) -> str:
    """Returns why a Python does not start, or an empty string if it does."""
    script = f'exec "$0" -c "import os" > {WORK}/log 2>&1'
    result, read = image.run(["/bin/sh", "-c", script, program], {}, _START_SECONDS)
    said = re.findall(r"(?m)^(?:Fatal Python error|\w*Error): .*", log := read("log"))
    last = said[:2] or log.strip().splitlines()[-1:] or [f"it exits with status {result.status}"]
    return "; ".join(last) if result.status else ""


def _distributions(files: Files, site: str) -> Iterator[Distribution]:
    for info in files.children(site):
        if not info.endswith((".dist-info", ".egg-info")):
            continue
        places = (f"{info}/METADATA", f"{info}/PKG-INFO", info)
        fields = email.message_from_string(next(filter(None, map(files.text, places)), ""))
        if not (fields["Name"] and fields["Version"]):
            continue
        requires = fields.get_all("Requires-Dist", [])
        if not requires and (legacy := files.on_host(f"{info}/requires.txt")):
            requires = metadata.PathDistribution(legacy.parent).requires or []
        rows = filter(None, csv.reader(files.text(f"{info}/RECORD").splitlines()))
        yield Distribution(
            canonicalize_name(str(fields["Name"])),
            str(fields["Version"]),
            info,
            list(_parsed(requires)),
            {posixpath.normpath(posixpath.join(site, row[0])): "".join(row[1:2]) for row in rows},
            files.text(f"{info}/top_level.txt").split(),
        )


def _parsed(requirements: Sequence[str]) -> Iterator[Requirement]:
    for text in requirements:
        try:
            yield Requirement(str(text))
        except InvalidRequirement:
            continue  # pip ignores these too.
