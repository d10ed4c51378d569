"""Rewrites a wheel so that its bytes depend only on the files in it."""

import shutil
import time
import zipfile
from pathlib import Path

from verlforge.archive.entry import EPOCH, plain_mode
from verlforge.core.files import CHUNK_SIZE

_REGULAR_FILE = 0o100000
_UNORDERED_LISTS = (".dist-info/RECORD", ".dist-info/top_level.txt")


def normalise_wheel(built: Path, output: Path) -> None:
    """Sorts the files, which build back ends list in the order of the file system."""
    with zipfile.ZipFile(built) as source, zipfile.ZipFile(output, "w") as target:
        files = [info for info in source.infolist() if not info.is_dir()]
        for old in sorted(files, key=lambda info: (".dist-info/" in info.filename, info.filename)):
            new = zipfile.ZipInfo(old.filename, time.gmtime(EPOCH)[:6])
            new.external_attr = (_REGULAR_FILE | plain_mode(old.external_attr >> 16)) << 16
            new.compress_type, new.file_size = zipfile.ZIP_DEFLATED, old.file_size
            if old.filename.endswith(_UNORDERED_LISTS):
                lines = sorted(source.read(old).splitlines())
                target.writestr(new, b"".join(line + b"\n" for line in lines))
            else:
                with source.open(old) as reader, target.open(new, "w") as writer:
                    shutil.copyfileobj(reader, writer, CHUNK_SIZE)
