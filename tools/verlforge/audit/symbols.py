"""Reads a shared library's dynamic symbols in bulk, which pyelftools takes too long for."""

import contextlib
import struct
from dataclasses import dataclass, field
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.construct.core import ConstructError
from elftools.elf.elffile import ELFFile

_SYMBOL = struct.Struct("<IBxH16x")  # Its name, its binding and type, and its section.
_STRONG, _FUNCTIONS = 1, (2, 10)


@dataclass
class Symbols:
    defined: set[bytes] = field(default_factory=set)
    """This and `wanted` also have the names of symbol versions."""
    wanted: set[bytes] = field(default_factory=set)
    functions: set[bytes] = field(default_factory=set)
    """The strong functions among `defined`. Weak ones are meant to be shared."""


def read_symbols(file: Path | None) -> Symbols:
    """A damaged file gives none, because the linking check reports it."""
    found = Symbols()
    if not file:
        return found
    damage = (ELFError, ConstructError, struct.error, ValueError, OverflowError, OSError)
    with contextlib.suppress(*damage), file.open("rb") as stream:
        elf = ELFFile(stream)
        for section in elf.iter_sections():
            if section["sh_type"] == "SHT_DYNSYM":
                names = elf.get_section(section["sh_link"]).data()
                for start, info, place in _SYMBOL.iter_unpack(section.data()):
                    name, is_strong = names[start : names.index(0, start)], info >> 4 == _STRONG
                    if place:
                        found.defined.add(name)
                    elif is_strong:
                        found.wanted.add(name)
                    if place and is_strong and info & 15 in _FUNCTIONS:
                        found.functions.add(name)
            elif section["sh_type"] in ("SHT_GNU_verdef", "SHT_GNU_verneed"):
                into = found.defined if section["sh_type"] == "SHT_GNU_verdef" else found.wanted
                versions = section.iter_versions()  # type: ignore[attr-defined]
                into.update(each.name.encode() for _, more in versions for each in more)
    found.functions -= {b"_init", b"_fini"}
    return found
