"""Hands the bytecode of a root's Python packages from a recording to its replay.

A root has none, and compiling pip, setuptools and torch again would take much of a replay's time.
"""

import os
import struct
from collections.abc import Iterator
from pathlib import Path

from verlforge.archive.entry import EPOCH, Entry, file_entry
from verlforge.native.build_root import BYTECODE, BuildRoot
from verlforge.sandbox.outputs import output_file, output_folder

# After the magic number, these say that the source had the time of an unpacked file.
_OF_UNCHANGED_SOURCE = struct.pack("<II", 0, EPOCH)


def root_bytecode(root: BuildRoot) -> Iterator[Entry]:
    """Its paths start at the sandbox's /tmp. It has nothing of /build, which an edit changes."""
    folder = output_folder(root.tmp, f"{BYTECODE}/{root.layout.prefix}")
    found = (Path(top, name) for top, _, names in os.walk(folder or "") for name in names)
    for path in sorted(str(each.relative_to(root.tmp)) for each in found if each.suffix == ".pyc"):
        content = file.read_bytes() if (file := output_file(root.tmp, path)) else b""
        if content[4:12] == _OF_UNCHANGED_SOURCE:
            yield file_entry(path, content)
