"""Pushes the image with crane, which sends only the blobs that the registry lacks.

Credentials come from `docker login`, `crane auth login` or a credential helper.
"""

import argparse
import os
import tempfile
from pathlib import Path

from verlforge.core import process
from verlforge.core.errors import UserError
from verlforge.core.urls import repository_of
from verlforge.oci.built import BuiltImage
from verlforge.oci.layout import write_layout
from verlforge.oci.referrer import write_referrer

_CYCLONEDX = "application/vnd.cyclonedx+json"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("references", nargs="+", metavar="REGISTRY/REPOSITORY[:TAG]")
    parser.add_argument("--insecure", action="store_true", help="allow a registry without TLS")
    parser.add_argument("--sbom", action="store_true", help="attach the bill of materials")


def run(arguments: argparse.Namespace) -> None:
    image, crane = BuiltImage.load(arguments.image), arguments.crane

    def push(layout: Path, reference: str) -> None:
        command = [crane, "push", *["--insecure"] * arguments.insecure, str(layout), reference]
        if process.run(command, capture=False).status != 0:
            raise UserError(
                f"crane could not push to {reference}; its message is above.",
                "check the registry's name, and log in with `docker login REGISTRY`. "
                "For a registry without TLS, add --insecure.",
            )

    with tempfile.TemporaryDirectory() as folder:
        write_layout(image, Path(folder, "image"), os.symlink)
        for reference in arguments.references:
            push(Path(folder, "image"), reference)
        if arguments.sbom:
            document, subject = arguments.sbom_file.read_bytes(), image.manifest.read_bytes()
            digest = write_referrer(Path(folder, "sbom"), document, _CYCLONEDX, subject)
            for repository in dict.fromkeys(map(repository_of, arguments.references)):
                push(Path(folder, "sbom"), f"{repository}@{digest}")
