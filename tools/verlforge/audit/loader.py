"""Asks the image's dynamic loader to load libraries into its Python, without running them."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field

from verlforge.audit.image import WORK, Image

_TRACING = "LD_TRACE_LOADED_OBJECTS=1 LD_WARN=1 LD_BIND_NOW=1"
_SEPARATOR = "-- next library --"


@dataclass(frozen=True)
class Undefined:
    name: str
    version: str
    library: str
    """The library that uses the symbol."""


@dataclass
class Trace:
    loaded: set[str] = field(default_factory=set)
    """The file names of the libraries that were loaded."""
    missing: set[str] = field(default_factory=set)
    undefined: set[Undefined] = field(default_factory=set)
    errors: set[tuple[str, str]] = field(default_factory=set)
    """Pairs of the library at fault, which may be unknown, and the loader's message."""


def trace(image: Image, python: str, loads: Sequence[Sequence[str]]) -> list[Trace]:
    """Each item of `loads` lists libraries to have in the process, in order."""
    script = "".join(
        f"{_TRACING} LD_PRELOAD={shlex.quote(':'.join(libraries))} {shlex.quote(python)} -c '' "
        f"2>&1; echo '{_SEPARATOR}'\n"
        for libraries in loads
    )
    result, _ = image.run(["sh", f"{WORK}/trace.sh"], {"trace.sh": script})
    output = result.check("the loader cannot be run in the image", "check that it has /bin/sh.")
    return list(map(parse_trace, output.split(_SEPARATOR)[:-1]))


def parse_trace(text: str) -> Trace:
    found = Trace()
    for line in map(str.strip, text.splitlines()):
        if match := re.fullmatch(r"(\S+) => not found", line):
            found.missing.add(match[1])
        elif match := re.fullmatch(r"(\S+)( => .*)? \(0x\w+\)", line):
            found.loaded.add(match[1].rpartition("/")[2])
        elif match := re.fullmatch(r"undefined symbol: (\S+?)(?:, version (\S+))?\t\((.*)\)", line):
            found.undefined.add(Undefined(match[1], match[2] or "", match[3]))
        elif match := re.fullmatch(
            r".*?: (\S+): version `(\S+)' not found \(required by (.*)\)", line
        ):
            found.errors.add((match[3], f"{match[1]} lacks the symbol version {match[2]}"))
        elif match := re.search(r"cannot be preloaded \((.*)\)|shared libraries: (.*)", line):
            found.errors.add(("", f"the loader refuses it: {match[1] or match[2]}"))
    return found
