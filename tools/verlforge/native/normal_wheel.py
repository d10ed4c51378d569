"""Rewrites a wheel so that its bytes depend only on the files in it."""

import copy
import io
import shutil
import time
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO

from verlforge.archive.entry import EPOCH, plain_mode
from verlforge.core.files import CHUNK_SIZE

_REGULAR_FILE = 0o100000
_UNORDERED_LISTS = (".dist-info/RECORD", ".dist-info/top_level.txt")


def normalise_wheel(built: Path, output: Path) -> None:
    """Sorts the files, which build back ends list in the order of the file system."""
    with zipfile.ZipFile(built) as source, zipfile.ZipFile(output, "w") as target:
        files = [info for info in source.infolist() if not info.is_dir()]
        for old in sorted(files, key=lambda info: (".dist-info/" in info.filename, info.filename)):
            with source.open(old) as reader:
                _add(target, old, reader, old.file_size)


def replace_files(normal: Path, contents: Mapping[str, bytes], output: Path) -> None:
    """Gives files of a normalised wheel new contents. The others are not compressed again."""
    with (
        zipfile.ZipFile(normal) as source,
        normal.open("rb") as reader,
        output.open("wb") as writer,
        zipfile.ZipFile(writer, "w") as target,
    ):
        ends = [*(info.header_offset for info in source.filelist[1:]), source.start_dir]
        for old, end in zip(source.filelist, ends, strict=True):
            if (content := contents.get(old.filename)) is not None:
                _add(target, old, io.BytesIO(content), len(content))
                continue
            # zipfile cannot copy a member, but it lists what `filelist` has at `start_dir`.
            target.filelist.append(new := copy.copy(old))
            new.header_offset = writer.tell()
            reader.seek(old.header_offset)
            for start in range(old.header_offset, end, CHUNK_SIZE):
                writer.write(reader.read(min(CHUNK_SIZE, end - start)))
            target.start_dir = writer.tell()


def _add(target: zipfile.ZipFile, old: zipfile.ZipInfo, reader: IO[bytes], size: int) -> None:
    new = zipfile.ZipInfo(old.filename, time.gmtime(EPOCH)[:6])
    new.external_attr = (_REGULAR_FILE | plain_mode(old.external_attr >> 16)) << 16
    new.compress_type, new.file_size = zipfile.ZIP_DEFLATED, size
    if old.filename.endswith(_UNORDERED_LISTS):
        lines = sorted(reader.read().splitlines())
        target.writestr(new, b"".join(line + b"\n" for line in lines))
    else:
        with target.open(new, "w") as writer:
            shutil.copyfileobj(reader, writer, CHUNK_SIZE)
