"""The fetch action for git trees and blobs: RECORD_AS_JSON OUTPUT CRANE."""

import json
import sys
from pathlib import Path

from verlforge.errors import run_main
from verlforge.host.settings import load_settings
from verlforge.lockfile import LockedFile
from verlforge.publisher.locked import fetch_any
from verlforge.publisher.registry import Registry


def main() -> None:
    record, output, crane = sys.argv[1:]
    file = LockedFile.from_json(json.loads(record))
    fetch_any(file, Path(output), Registry(Path(crane), load_settings()))


if __name__ == "__main__":
    run_main(main)
