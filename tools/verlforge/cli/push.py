"""Pushes the image to registries, or writes it to an OCI layout or a Docker archive.

Only missing blobs are sent, and tags move last. Credentials come from `docker login`,
`crane auth login` or a credential helper.
"""

import argparse
import contextlib
import functools
import os
from collections.abc import Callable, Sequence

from verlforge.cli.destinations import Archive, Layout, parse_destination
from verlforge.core.errors import UserError, report
from verlforge.core.host.certificates import ca_bundle
from verlforge.core.host.settings import cache_dir
from verlforge.core.image_reference import ImageReference, MalformedReferenceError
from verlforge.download.upload.blobs import Blob
from verlforge.download.upload.history import PushHistory
from verlforge.download.upload.logins import find_login
from verlforge.download.upload.repository import Repository
from verlforge.download.upload.session import RegistrySession
from verlforge.oci.built import BuiltImage
from verlforge.oci.export import add_to_layout, check_layout, write_archive
from verlforge.oci.manifest import MANIFEST_TYPE, describe

_Attach = Callable[[Repository, str], list[str]]
"""It takes a repository and its name, and returns the digests of the referrers that it added."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "references",
        nargs="+",
        metavar="REFERENCE",
        help="REGISTRY/REPOSITORY[:TAG], oci:FOLDER[:TAG] or docker-archive:FILE[:NAME[:TAG]]",
    )
    add("--insecure", action="store_true", help="allow a registry without TLS")
    add("--sbom", action="store_true", help="attach the bill of materials")
    add("--provenance", action="store_true", help="attach the SLSA provenance")
    add(
        "--sign",
        metavar="KEY",
        help="sign the image and what is attached, with a key file of cosign, env://VARIABLE or a "
        "KMS URI; the key's password comes from COSIGN_PASSWORD",
    )
    add(
        "--mount-from",
        action="append",
        default=[],
        metavar="REGISTRY/REPOSITORY",
        help="a repository of the same registry that may have some of the blobs already",
    )
    # Abbreviations that were clear before --sign was added.
    add("--s", dest="sbom", action="store_true", help=argparse.SUPPRESS)


def run(arguments: argparse.Namespace) -> None:
    image = BuiltImage.load(arguments.image)
    digest = describe(image.manifest.read_bytes(), MANIFEST_TYPE)["digest"]
    wanted = [parse_destination(text, image.name, digest) for text in arguments.references]
    references = [each for each in wanted if isinstance(each, ImageReference)]
    siblings = [_sibling(text, references) for text in arguments.mount_from]
    for layout in (each for each in wanted if isinstance(each, Layout)):
        check_layout(layout.folder)

    attach = None
    if arguments.sbom or arguments.provenance or arguments.sign is not None:
        if len(references) < len(wanted):
            raise UserError(
                "--sign, --sbom and --provenance need a registry, and cannot be added to a file.",
                "write the file with a command of its own. The documents are also the targets "
                f"//images:{image.name}.sbom and .provenance.",
            )
        # Its imports would slow down every other push.
        from verlforge.cli.attachments import Attachments

        attach = Attachments(image, arguments, {each.name for each in references}).attach

    for each in wanted:
        if isinstance(each, Layout):
            add_to_layout(image, each.folder, each.tag)
            report(f"Wrote {each.tag} into {each.folder}")
        elif isinstance(each, Archive):
            write_archive(image, each.file, each.tag)
            report(f"Wrote {each.tag} into {each.file}")
    if base := image.settings()["Labels"].get("org.opencontainers.image.base.name"):
        with contextlib.suppress(MalformedReferenceError):
            siblings.append(ImageReference.parse(base))
    _push(image, digest, references, siblings, attach, arguments)


def _sibling(text: str, references: Sequence[ImageReference]) -> ImageReference:
    fix = "write REGISTRY/REPOSITORY, with the registry that you push to."
    try:
        sibling = ImageReference.parse(text)
    except MalformedReferenceError as error:
        raise UserError(f"--mount-from is not given a repository: {error}.", fix) from error
    if all(sibling.registry != each.registry for each in references):
        raise UserError(f"--mount-from {text}: nothing is pushed to {sibling.registry}.", fix)
    return sibling


def _push(
    image: BuiltImage,
    digest: str,
    references: Sequence[ImageReference],
    siblings: Sequence[ImageReference],
    attach: _Attach | None,
    arguments: argparse.Namespace,
) -> None:
    @functools.cache
    def connect(registry: str) -> tuple[RegistrySession, PushHistory]:
        login = functools.partial(find_login, arguments.crane, registry)
        session = RegistrySession(registry, login, arguments.insecure, ca_bundle(os.environ))
        return session, PushHistory(cache_dir(os.environ), registry)

    manifest, repositories, referrers = image.manifest.read_bytes(), {}, []
    blobs = [Blob(f"sha256:{sha256}", file) for sha256, file in image.blobs()]
    for name, reference in {each.name: each for each in references}.items():
        session, history = connect(reference.registry)
        repository = repositories[name] = Repository(session, reference.repository, history)
        others = [each.repository for each in siblings if each.registry == reference.registry]
        repository.put_blobs(blobs, others)
        if attach:
            repository.put_manifest(manifest)
            referrers += [f"{name}@{added}" for added in attach(repository, name)]
    # A cluster that follows a tag thus never meets an image that is incomplete or not yet signed.
    for reference in references:
        repositories[reference.name].put_manifest(manifest, reference.tag)
        print(f"{reference.name}@{digest}", flush=True)
    for referrer in referrers:
        print(referrer)
