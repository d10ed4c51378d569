"""Streams an image's files into mksquashfs. The result depends on nothing but the image."""

import contextlib
import dataclasses
import os
import posixpath
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from verlforge.archive.entry import EPOCH, Entry, Kind
from verlforge.archive.tar import tar_chunks
from verlforge.archive.tree import path_entries
from verlforge.core import process
from verlforge.core.host.settings import load_settings
from verlforge.oci.built import BuiltImage
from verlforge.oci.cluster.runtime_files import mount_points, runtime_files
from verlforge.oci.manifest import MANIFEST_TYPE, describe
from verlforge.oci.merged import children, tops
from verlforge.plan.cluster_specs import SquashfsSpec
from verlforge.sandbox.store import Store

# Every kernel and unsquashfs reads gzip. Higher levels save little, and take much longer.
_OPTIONS = (
    f"-comp gzip -Xcompression-level 3 -repro-time {EPOCH} -root-mode 755 -default-mode 755 "
    "-all-root -no-xattrs -mem 512M -noappend -exit-on-error -no-progress -quiet"
)


def write_squashfs(spec: SquashfsSpec) -> None:
    image = BuiltImage(**vars(spec.image))
    digest = describe(image.manifest.read_bytes(), MANIFEST_TYPE)["digest"]
    with Store(load_settings()) as store:
        added = {entry.path: entry for entry in runtime_files(image.settings(), digest)}
        absent = {entry.path: entry for entry in mount_points(image.settings())}
        entries = _Merger(added, absent).below(tops(image.trees(store)), "")
        command = [
            str(spec.mksquashfs),
            "-",
            str(spec.output.absolute()),
            "-tar",
            *_OPTIONS.split(),
        ]
        _piped(command, tar_chunks(entries)).check(
            f"mksquashfs could not write {spec.output.name}",
            "if the disk is full, run `tools/bazel run //tools:disk -- --free`.",
        )


@dataclasses.dataclass(frozen=True)
class _Merger:
    added: Mapping[str, Entry]
    if_absent: Mapping[str, Entry]

    def below(self, paths: Sequence[str], folder: str) -> Iterator[Entry]:
        """`paths` are those of one folder in the trees, as `children` takes them."""
        own, start = children(paths), posixpath.join(folder, "")
        more = (path for path in (*self.added, *self.if_absent) if path.startswith(start))
        for name in sorted({*own, *(path[len(start) :].partition("/")[0] for path in more)}):
            path, found = start + name, own.get(name, [])
            if path in self.added:
                yield self.added[path]
            elif found and not stat.S_ISDIR(mode := os.lstat(found[0]).st_mode):
                for entry in path_entries(Path(found[0]), path):
                    yield dataclasses.replace(entry, mode=_for_any_user(mode))
            else:
                entry = self.if_absent.get(path, Entry(path, Kind.FOLDER, 0o755))
                yield Entry(path, Kind.FOLDER, _for_any_user(mode)) if found else entry
                yield from self.below(found, path)


def _for_any_user(mode: int) -> int:
    """Both runtimes run as the caller, who must be able to read what the image's user could."""
    owner = mode & 0o500
    return mode & 0o1777 | owner >> 3 | owner >> 6


def _piped(command: Sequence[str], chunks: Iterable[bytes]) -> process.Result:
    reading_end, writing_end = os.pipe()

    def consume() -> process.Result:
        with open(reading_end, "rb") as source:
            return process.run(command, env={}, source=source)

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(consume)
        # If the program stops early, its own message says why.
        with contextlib.suppress(BrokenPipeError), open(writing_end, "wb") as pipe:
            pipe.writelines(chunks)
        return running.result()
