"""The fetch action: RECORD_AS_JSON OUTPUT."""

import json
import os
import sys
from pathlib import Path

from verlforge.errors import run_main
from verlforge.fetch.locked import fetch
from verlforge.host.settings import load_settings
from verlforge.lockfile import LockedFile


def main() -> None:
    record, output = sys.argv[1:]
    settings = load_settings()
    os.environ.update(settings.environment)
    fetch(LockedFile.from_json(json.loads(record)), Path(output), settings)


if __name__ == "__main__":
    run_main(main)
