"""Writes the settings file, and prints what Bazel must watch to keep it current."""

import json
import os
import sys
from pathlib import Path

from verlforge.core.errors import run_main
from verlforge.core.host.discover import VARIABLES, configuration_files, discover


def main() -> None:
    os.umask(0o077)  # An index address may hold a password.
    Path(sys.argv[1]).write_text(discover(os.environ).to_json())
    files = [str(file) for file in configuration_files(os.environ)]
    print(json.dumps({"variables": VARIABLES, "files": files}))


if __name__ == "__main__":
    run_main(main)
