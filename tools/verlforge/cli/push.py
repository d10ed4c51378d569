"""Pushes the image with crane, which sends only the blobs that the registry lacks.

Credentials come from `docker login`, `crane auth login` or a credential helper.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from verlforge.core import process
from verlforge.core.errors import UserError, run_main
from verlforge.core.urls import repository_of
from verlforge.oci.built import BuiltImage
from verlforge.oci.layout import write_layout
from verlforge.oci.referrer import write_referrer

_CYCLONEDX = "application/vnd.cyclonedx+json"


def main() -> None:
    description, crane, sbom, *rest = sys.argv[1:]
    image = BuiltImage.load(description)
    parser = argparse.ArgumentParser(prog=f"//images:{image.name}.push --", description=__doc__)
    parser.add_argument("references", nargs="+", metavar="REGISTRY/REPOSITORY[:TAG]")
    parser.add_argument("--insecure", action="store_true", help="allow a registry without TLS")
    parser.add_argument("--sbom", action="store_true", help="attach the bill of materials")
    arguments = parser.parse_args(rest)

    def push(layout: Path, reference: str) -> None:
        command = [crane, "push", *["--insecure"] * arguments.insecure, str(layout), reference]
        if process.run(command, capture=False).status != 0:
            raise UserError(
                f"crane could not push to {reference}; its message is above.",
                "check the address, and log in with `docker login REGISTRY`. "
                "For a registry without TLS, add --insecure.",
            )

    with tempfile.TemporaryDirectory() as folder:
        write_layout(image, Path(folder, "image"), os.symlink)
        for reference in arguments.references:
            push(Path(folder, "image"), reference)
        if arguments.sbom:
            document, subject = Path(sbom).read_bytes(), Path(image.manifest).read_bytes()
            digest = write_referrer(Path(folder, "sbom"), document, _CYCLONEDX, subject)
            for repository in dict.fromkeys(map(repository_of, arguments.references)):
                push(Path(folder, "sbom"), f"{repository}@{digest}")


if __name__ == "__main__":
    run_main(main)
