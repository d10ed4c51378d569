"""The action that downloads a file. Its arguments are RECORD_AS_JSON and OUTPUT."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from verlforge.core.host.settings import load_settings
from verlforge.core.lockfile import LockedFile
from verlforge.core.worker import run_worker
from verlforge.download.http_files import download_file


def _download(arguments: Sequence[str]) -> None:
    record, output = arguments
    settings = load_settings()  # A worker outlives a change of settings.
    os.environ.clear()
    os.environ.update(settings.environment)
    download_file(LockedFile.from_json(json.loads(record)), Path(output), settings)


if __name__ == "__main__":
    run_worker(_download)
