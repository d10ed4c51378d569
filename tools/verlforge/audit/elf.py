"""What the checks need to know of a shared library."""

import contextlib
import re
from collections.abc import Iterable
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.construct.core import ConstructError
from elftools.elf.elffile import ELFFile
from elftools.elf.hash import ELFHashSection, GNUHashSection

LIBRARY_NAME = re.compile(r".*\.so(\.\d[\w.]*)?")
_X86_64_SHARED = re.compile(rb"\x7fELF\x02\x01.{10}\x03\x00\x3e\x00", re.DOTALL)
# A damaged file is treated as empty here, because the linking check reports it.
_DAMAGE = (ELFError, ConstructError)
_SMALL_BYTES = 1 << 16


def is_library(file: Path) -> bool:
    with file.open("rb") as stream:
        return bool(_X86_64_SHARED.match(stream.read(20)))


def defined_in(file: Path, names: Iterable[str]) -> set[str]:
    """Returns those of `names` that the library exports."""
    found: set[str] = set()
    with file.open("rb") as stream, contextlib.suppress(*_DAMAGE):
        elf = ELFFile(stream)
        table = elf.get_section_by_name(".gnu.hash") or elf.get_section_by_name(".hash")
        if isinstance(table, GNUHashSection | ELFHashSection):
            for name in names:
                if (symbol := table.get_symbol(name)) and symbol["st_shndx"] != "SHN_UNDEF":
                    found.add(name)
    return found


def sections(file: Path) -> dict[str, range]:
    """Returns where each section with content lies in the file."""
    with file.open("rb") as stream, contextlib.suppress(*_DAMAGE):
        return {
            section.name: range(section["sh_offset"], section["sh_offset"] + section["sh_size"])
            for section in ELFFile(stream).iter_sections(type="SHT_PROGBITS")
        }
    return {}


def content(file: Path, name: str) -> bytes | None:
    """Returns the content of a small section, if the library has it."""
    if (section := sections(file).get(name)) is None:
        return None
    with file.open("rb") as stream:
        stream.seek(min(section.start, file.stat().st_size))
        return stream.read(min(section.stop - section.start, _SMALL_BYTES))
