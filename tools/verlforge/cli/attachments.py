"""What a push adds to an image: its bill of materials, its provenance and their signatures."""

import argparse
import hashlib
import json
import os
from collections.abc import Iterable

from verlforge.cli.destinations import user_path
from verlforge.core.action import read_spec
from verlforge.core.errors import report
from verlforge.download.upload.blobs import Blob
from verlforge.download.upload.repository import Repository
from verlforge.oci.built import BuiltImage
from verlforge.oci.manifest import MANIFEST_TYPE, describe
from verlforge.oci.supply.artifacts import Artifact, cosign_artifact, referrer
from verlforge.oci.supply.cosign import Signer
from verlforge.oci.supply.provenance import provenance, statement
from verlforge.oci.supply.sbom import bill_of_materials
from verlforge.plan.material_specs import HashedMaterials

_CYCLONEDX, _IN_TOTO = "application/vnd.cyclonedx+json", "application/vnd.in-toto+json"


class Attachments:
    """Everything is made and signed at the start, so that a wrong key stops a push early."""

    def __init__(
        self, image: BuiltImage, arguments: argparse.Namespace, repositories: Iterable[str]
    ) -> None:
        subject, key = image.manifest.read_bytes(), arguments.sign
        self._digest = digest = describe(subject, MANIFEST_TYPE)["digest"]
        signer = None if key is None else Signer(key, user_path)
        materials = read_spec(HashedMaterials, arguments.materials)
        self._referrers, statements = [], []
        if arguments.sbom:
            text = bill_of_materials(image, materials)
            self._referrers.append(referrer(text, _CYCLONEDX, f"{image.name}.sbom.json", subject))
            predicate = json.loads(text)
            statements.append(statement(image.name, digest, "https://cyclonedx.org/bom", predicate))
        if arguments.provenance:
            text = provenance(digest, materials, os.environ.get("BUILD_WORKSPACE_DIRECTORY", ""))
            title = f"{image.name}.provenance.json"
            self._referrers.append(referrer(text, _IN_TOTO, title, subject))
            statements.append(json.loads(text))
        self._attestations = [signer.attestation(each) for each in statements] if signer else []
        self._signatures = {n: signer.signature(n, digest) for n in repositories} if signer else {}

    def attach(self, repository: Repository, name: str) -> list[str]:
        """Returns the digests of the referrers."""
        for artifact in self._referrers:
            _put(repository, artifact)
        signatures = [self._signatures[name]] if self._signatures else []
        for suffix, signed in (("att", self._attestations), ("sig", signatures)):
            if signed:
                tag = f"{self._digest.replace(':', '-')}.{suffix}"
                _put(repository, cosign_artifact(signed, repository.manifest(tag)), tag)
        if signatures:
            report(f"Signed {name}@{self._digest}")
        return [describe(each.manifest, MANIFEST_TYPE)["digest"] for each in self._referrers]


def _put(repository: Repository, artifact: Artifact, tag: str = "") -> None:
    repository.put_blobs(
        Blob(f"sha256:{hashlib.sha256(content).hexdigest()}", content) for content in artifact.blobs
    )
    repository.put_manifest(artifact.manifest, tag)
