"""Splits the patched source into a skeleton, and the real files that its stand-ins are for."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import zstandard

from verlforge.archive.compression import decompressed
from verlforge.archive.entry import EPOCH, Entry, Kind, file_entry, tar_entries
from verlforge.archive.tar import tar_chunks
from verlforge.archive.tree import path_entries
from verlforge.config.ignore_patterns import IgnorePatterns
from verlforge.core.action import read_spec
from verlforge.core.errors import UserError
from verlforge.core.host.settings import load_settings
from verlforge.native.build_root import BuildRoot
from verlforge.native.pass_through.stand_ins import COMPILED, PYTHON, stand_in
from verlforge.native.source import add_source, source_folder
from verlforge.plan.native_specs import Root
from verlforge.plan.pass_through_specs import Patterns, SplitSpec
from verlforge.sandbox.store import Store

# A patched file is newer than the others, which make acts on. An archive marks it by this owner.
_PATCHED = 1


def split_source(spec: SplitSpec) -> None:
    layers = read_spec(Root, spec.root)
    if not spec.source.root_folder:  # Only `patch` runs in the root, and it comes from a deb.
        debs = [p for p in layers.packages if p.path.suffix == ".deb"]
        layers = replace(layers, packages=debs)
        if not spec.source.patches:
            layers = replace(layers, packages=[], base=None)
    with Store(load_settings()) as store:
        root = BuildRoot(store, layers, spec.source.origin)
        add_source(root, spec.source)
        matched = matching_files(root, spec.patterns)
        write_part(spec.skeleton, _skeleton(root.folder, set(matched)))
        for output, endings in ((spec.compiled, COMPILED), (spec.python, PYTHON)):
            write_part(output, _entries(root.folder, (n for n in matched if n.endswith(endings))))


def matching_files(root: BuildRoot, patterns: Patterns) -> list[str]:
    """Returns the paths, from /build, of the files that get a stand-in."""
    source = source_folder(root)
    names = [name for name in _names(source) if name.endswith(COMPILED + PYTHON)]
    for text in patterns.texts if patterns.must_match else []:
        if not any(map(IgnorePatterns([text.removeprefix("!")]).leave_out, names)):
            raise UserError(
                f"{root.origin}: build.pass_through: '{text}' matches no C, C++, CUDA, HIP or "
                "Python file of the patched source.",
                "correct or remove it, there or under your stack's `recipes`. A pattern starts "
                "at the top of the source, as in 'csrc' or '**/*.cu'.",
            )
    matched = (source / name for name in filter(IgnorePatterns(patterns.texts).leave_out, names))
    files = (path for path in matched if not path.is_symlink() and path.is_file())
    return [str(path.relative_to(root.folder)) for path in files]


def unpack(root: BuildRoot, parts: Iterable[Path]) -> None:
    for part in parts:
        for entry in read_part(part):
            root.writer.write([entry])
            if entry.uid == _PATCHED:
                os.utime(root.folder / entry.path, follow_symlinks=False)


def real_contents(part: Path) -> dict[bytes, bytes]:
    """Gives the content of each of the part's files by that of its stand-in."""
    contents = ((entry.path, b"".join(entry.chunks)) for entry in read_part(part))
    return {stand_in(path, content): content for path, content in contents}


def _names(folder: Path) -> list[str]:
    """Lists empty folders too, and follows no link."""
    start = len(str(folder)) + 1
    walk = os.walk(folder)
    return sorted(f"{top}/{name}"[start:] for top, dirs, files in walk for name in dirs + files)


def _entries(folder: Path, names: Iterable[str]) -> Iterator[Entry]:
    for name in names:
        if (path := folder / name).is_dir() and not path.is_symlink():
            yield Entry(name, Kind.FOLDER, 0o755)
            continue
        for entry in path_entries(path, name):
            yield entry if path.lstat().st_mtime == EPOCH else replace(entry, uid=_PATCHED)


def _skeleton(folder: Path, matched: set[str]) -> Iterator[Entry]:
    for entry in _entries(folder, _names(folder)):
        if entry.path in matched:
            yield file_entry(entry.path, stand_in(entry.path, b"".join(entry.chunks)), entry.mode)
        else:
            yield entry


def write_part(output: Path, entries: Iterable[Entry]) -> None:
    with zstandard.ZstdCompressor(level=1).stream_writer(output.open("wb")) as stream:
        for chunk in tar_chunks(entries):
            stream.write(chunk)


def read_part(part: Path) -> Iterator[Entry]:
    with part.open("rb") as stream:
        yield from tar_entries(decompressed(part.name, stream))
