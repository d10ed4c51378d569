"""The action that downloads a git tree or a blob. It takes RECORD_AS_JSON OUTPUT CRANE."""

import json
import sys
from pathlib import Path

from verlforge.core.disk_full import full_disk_explained
from verlforge.core.errors import run_main
from verlforge.core.host.settings import load_settings
from verlforge.core.lockfile import LockedFile
from verlforge.download.any_file import download_any
from verlforge.download.registry import Registry


@full_disk_explained()
def main() -> None:
    record, output, crane = sys.argv[1:]
    file = LockedFile.from_json(json.loads(record))
    download_any(file, Path(output), Registry(Path(crane), load_settings()))


if __name__ == "__main__":
    run_main(main)
