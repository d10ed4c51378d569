"""The action that downloads a file. It takes RECORD_AS_JSON and OUTPUT as the two lines of @FILE.

It is also a persistent worker, since starting Python costs more than downloading most packages.
"""

import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from verlforge.core.errors import UserError, explained, run_main
from verlforge.core.host.settings import load_settings
from verlforge.core.lockfile import LockedFile
from verlforge.download.http_files import download_file


def _download(arguments: Sequence[str]) -> None:
    record, output = arguments
    settings = load_settings()  # A worker outlives a change of settings.
    os.environ.clear()
    os.environ.update(settings.environment)
    download_file(LockedFile.from_json(json.loads(record)), Path(output), settings)


def _serve() -> None:
    """Speaks the JSON form of Bazel's worker protocol."""
    for line in sys.stdin:
        request, response = json.loads(line), {"exitCode": 0, "output": ""}
        try:
            with explained():
                _download(request["arguments"])
        except UserError as error:
            response = {"exitCode": 1, "output": f"error: {error}\n"}
        print(json.dumps({**response, "requestId": request.get("requestId", 0)}), flush=True)


def main() -> None:
    if sys.argv[1] == "--persistent_worker":
        _serve()
    else:
        _download(Path(sys.argv[1].removeprefix("@")).read_text(encoding="utf-8").splitlines())


if __name__ == "__main__":
    run_main(main)
