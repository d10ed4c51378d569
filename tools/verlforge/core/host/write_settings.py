"""Writes the settings file, and prints what Bazel must watch to keep it current."""

import json
import os
import sys
from pathlib import Path

from verlforge.core.errors import run_main
from verlforge.core.files import write_atomically
from verlforge.core.host.discover import configuration_files, configuration_variables, discover


def main() -> None:
    os.umask(0o077)  # An index's URL may hold a password.
    settings = discover(os.environ)
    write_atomically(Path(sys.argv[1]), settings.to_json().encode())
    files = [str(file) for file in configuration_files(os.environ)]
    variables = configuration_variables(os.environ)
    print(json.dumps({"variables": variables, "files": files, "cache_dir": settings.cache_dir}))


if __name__ == "__main__":
    run_main(main)
