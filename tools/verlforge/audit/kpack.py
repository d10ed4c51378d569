"""Reads AMD's kpack archives, which hold the GPU code that was split out of libraries.

Such a library has a section that gives its name and the paths of its archives. An archive has a
header, the code, and a table of the targets of each library. Section and table are MessagePack.
"""

import posixpath
import re
import struct
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pip._vendor import msgpack

from verlforge.audit.amd_targets import ids_in, processor
from verlforge.audit.device_code import UnreadableCodeError
from verlforge.audit.image import Image

SECTION = ".rocm_kpack_ref"
_HEADER = struct.Struct("<4sIQ")  # The magic, the version, and where the table starts.
_ANY_TARGET = "@GFXARCH@"
_LONGEST_TABLE = 1 << 26
_MALFORMED = (
    *(AttributeError, KeyError, TypeError, ValueError, OverflowError, RecursionError),
    *(struct.error, msgpack.UnpackException),
)


class DamagedArchiveError(UnreadableCodeError):
    """The archive is cut short or overwritten, so the runtime ignores it."""


def _unpacked(data: bytes) -> Any:
    """Padding may follow the value."""
    untyped: Any = msgpack
    unpacker = untyped.Unpacker(max_buffer_size=max(len(data), 1))
    unpacker.feed(data)
    return unpacker.unpack()


def parse_reference(section: bytes) -> tuple[str, list[str]]:
    """Returns the library's name in its archives, and their paths from the library's folder."""
    try:
        match _unpacked(section):
            case {"kernel_name": str(name), "kpack_search_paths": list(paths)} if all(
                isinstance(path, str) for path in paths
            ):
                return name, paths
    except _MALFORMED as error:
        raise UnreadableCodeError(f"its {SECTION} is not MessagePack") from error
    raise UnreadableCodeError(f"its {SECTION} names no archives")


def read_archive(file: Path) -> dict[str, set[str]]:
    """Returns the targets of each library in the archive."""
    targets: dict[str, set[str]] = defaultdict(set)
    with file.open("rb") as stream:
        try:
            magic, version, start = _HEADER.unpack(stream.read(_HEADER.size))
            if magic == b"KPAK" and version != 1:
                raise UnreadableCodeError(f"{file.name} has version {version} of the kpack format")
            if magic != b"KPAK" or start > file.stat().st_size:
                raise ValueError("bad header")
            stream.seek(start)
            for name, kernels in _unpacked(stream.read(_LONGEST_TABLE))["toc"].items():
                # A library has a numbered entry for each source file.
                targets[re.sub(r"#\d+$", "", name)] |= ids_in(" ".join(kernels))
        except _MALFORMED as error:
            raise DamagedArchiveError(f"{file.name} is damaged") from error
    return dict(targets)


@dataclass
class Split:
    """What the runtime finds for one library."""

    paths: list[str]
    """Where it looks. A star stands for the GPU's target."""
    targets: set[str] = field(default_factory=set)
    damaged: set[str] = field(default_factory=set)


class Archives:
    def __init__(self, image: Image) -> None:
        self._files, self._env = image.files, image.env
        self._tables: dict[Path, dict[str, set[str]]] = {}
        self.used: set[str] = set()
        """The archives that some library refers to."""

    def of(self, library: str, section: bytes) -> Split:
        name, paths = parse_reference(section)
        only, first = (
            list(filter(None, self._env.get(variable, "").split(":")))
            for variable in ("ROCM_KPACK_PATH", "ROCM_KPACK_PATH_PREFIX")
        )
        folder = posixpath.dirname(library)
        paths = only or first + [posixpath.normpath(posixpath.join(folder, p)) for p in paths]
        if any(path.endswith(".kpm") for path in paths):
            raise UnreadableCodeError("it lists its archives in a manifest")
        split = Split([path.replace(_ANY_TARGET, "*") for path in paths])
        for path in paths:
            for archive, target in self._expanded(path).items():
                self._add(split, archive, name, target)
        return split

    def _expanded(self, path: str) -> dict[str, str]:
        """Gives each file that the path may stand for, and the target that takes it there."""
        before, is_pattern, after = path.partition(_ANY_TARGET)
        if not is_pattern:
            return {path: ""}
        folder, _, start = before.rpartition("/")
        names = map(posixpath.basename, self._files.children(folder or "/"))
        targets = (t for name in names if name.startswith(start) for t in ids_in(name))
        return {f"{before}{target}{after}": target for target in targets}

    def _add(self, split: Split, archive: str, name: str, opened_for: str) -> None:
        if not (file := self._files.on_host(archive)):
            return
        self.used.add(self._files.resolve(archive) or archive)
        try:
            if file not in self._tables:
                self._tables[file] = read_archive(file)
        except DamagedArchiveError:
            split.damaged.add(archive)
            return
        for target in self._tables[file].get(name, ()):
            if not opened_for:
                split.targets.add(target)
            elif processor(target) == processor(opened_for):
                # The features of the file's name must fit the GPU too.
                features = {*target.split(":")[1:], *opened_for.split(":")[1:]}
                split.targets.add(":".join([processor(target), *sorted(features)]))
