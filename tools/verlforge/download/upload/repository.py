"""Reads and writes the blobs and manifests of one repository."""

import hashlib
import json
import threading
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any

import requests

from verlforge.core.errors import UserError, report
from verlforge.download.upload.blobs import Blob, BlobUpload
from verlforge.download.upload.history import PushHistory
from verlforge.download.upload.session import RegistrySession

_PARALLEL_UPLOADS = 4
_INDEX_TYPE = "application/vnd.oci.image.index.v1+json"
_READ_TYPES = (
    _INDEX_TYPE,
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.docker.distribution.manifest.v2+json",
)


class Repository:
    def __init__(self, session: RegistrySession, name: str, history: PushHistory) -> None:
        self._session, self._name, self._history = session, name, history
        self._scope = f"repository:{name}:pull,push"

    def put_blobs(self, blobs: Iterable[Blob], siblings: Sequence[str] = ()) -> None:
        """Returns once the registry has them all. The repositories `siblings` may have some."""
        cancelled = threading.Event()

        def put(blob: Blob) -> None:
            hints = dict.fromkeys([self._history.repository_with(blob.digest), *siblings])
            others = [name for name in hints if name not in ("", self._name)]
            outcome = BlobUpload(self._session, self._name, blob, cancelled).run(others)
            report(f"{outcome} blob: {blob.digest}")

        distinct = {blob.digest: blob for blob in blobs}
        pool = ThreadPoolExecutor(_PARALLEL_UPLOADS)
        try:
            largest_first = sorted(distinct.values(), key=lambda blob: -blob.size)
            for done in as_completed([pool.submit(put, blob) for blob in largest_first]):
                done.result()
        finally:
            cancelled.set()
            pool.shutdown(cancel_futures=True)
        self._history.add(self._name, distinct)

    def manifest(self, tag: str) -> dict[str, Any]:
        """Returns nothing if the tag does not exist."""
        accept = {"Accept": ",".join(_READ_TYPES)}
        response = self._session.request("GET", self._path(tag), self._scope, accept)
        if response.status_code == requests.codes.not_found:
            return {}
        if not response.ok:
            raise self._session.refusal(response, f"show {self._name}:{tag}")
        try:
            return dict(response.json())
        except (ValueError, TypeError) as error:
            raise UserError(
                f"{self._session.registry}/{self._name}:{tag} is not a manifest.",
                "push again. If that fails too, delete that tag.",
            ) from error

    def put_manifest(self, manifest: bytes, tag: str = "") -> None:
        """With no tag, it can be found only by its digest, or through its subject."""
        fields, digest = json.loads(manifest), f"sha256:{hashlib.sha256(manifest).hexdigest()}"
        headers = {"Content-Type": fields["mediaType"]}
        path = self._path(tag or digest)
        response = self._session.request("PUT", path, self._scope, headers, manifest)
        if not response.ok:
            raise self._session.refusal(response, f"take the manifest {self._name}:{tag or digest}")
        if "subject" in fields and "OCI-Subject" not in response.headers:
            described = {key: fields[key] for key in ("mediaType", "artifactType")}
            described |= {"digest": digest, "size": len(manifest)}
            self._list_referrer(fields["subject"]["digest"], described)

    def _list_referrer(self, subject: str, described: dict[str, Any]) -> None:
        """A registry with no referrers API leaves the list to its clients, under this tag."""
        tag = subject.replace(":", "-")
        listed = self.manifest(tag).get("manifests") or []
        if all(each.get("digest") != described["digest"] for each in listed):
            index = {
                "schemaVersion": 2,
                "mediaType": _INDEX_TYPE,
                "manifests": [*listed, described],
            }
            self.put_manifest(json.dumps(index).encode(), tag)

    def _path(self, tag_or_digest: str) -> str:
        return f"/v2/{self._name}/manifests/{tag_or_digest}"
