"""Pushes the image with crane, which sends only the blobs that the registry lacks.

Credentials come from `docker login`, `crane auth login` or a credential helper.
"""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
from pathlib import Path

from verlforge import process
from verlforge.errors import UserError, run_main
from verlforge.image.built import BuiltImage
from verlforge.image.layout import write_layout


def main() -> None:
    description, crane, *rest = sys.argv[1:]
    image = BuiltImage.load(description)
    parser = argparse.ArgumentParser(prog=f"//images:{image.name}.push --", description=__doc__)
    parser.add_argument("references", nargs="+", metavar="REGISTRY/REPOSITORY[:TAG]")
    parser.add_argument("--insecure", action="store_true", help="allow a registry without TLS")
    arguments = parser.parse_args(rest)
    with tempfile.TemporaryDirectory() as folder:
        write_layout(image, Path(folder), os.symlink)
        for reference in arguments.references:
            command = [crane, "push", *["--insecure"] * arguments.insecure, folder, reference]
            if process.run(command, capture=False).status != 0:
                raise UserError(
                    f"crane could not push to {reference}; its message is above.",
                    "check the address, and log in with `docker login REGISTRY`. "
                    "For a registry without TLS, add --insecure.",
                )


if __name__ == "__main__":
    run_main(main)
