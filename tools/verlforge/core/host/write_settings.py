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
    file, content = Path(sys.argv[1]), settings.to_json().encode()
    # Bazel watches the file, so writing it anew would make every later command run this again.
    if not file.is_file() or file.stat().st_mode & 0o077 or file.read_bytes() != content:
        write_atomically(file, content)
    files = list(map(str, configuration_files(os.environ)))
    variables = configuration_variables(os.environ)
    print(json.dumps({"variables": variables, "files": files, "cache_dir": settings.cache_dir}))


if __name__ == "__main__":
    run_main(main)
