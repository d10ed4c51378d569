"""Uploads one blob, and goes on from where the registry has got to if the connection drops."""

import contextlib
import io
import re
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urljoin

import requests
from urllib3.util import Retry

from verlforge.core.errors import UserError, report
from verlforge.core.files import CHUNK_SIZE, sha256_of
from verlforge.core.outputs import DamagedOutputError
from verlforge.download.upload.session import ConnectionLostError, RegistrySession

# A blob goes in one request, which every registry takes. If that fails, it goes in parts of this
# size, so that even a link that always drops after a while gets it through.
PART_BYTES = 8 << 20
_GONE = (404, 416)


@dataclass(frozen=True)
class Blob:
    digest: str
    content: Path | bytes

    @property
    def size(self) -> int:
        return self.content.stat().st_size if isinstance(self.content, Path) else len(self.content)


@dataclass(frozen=True)
class _Part:
    """A request's body. requests takes its length, and reads it anew for each attempt."""

    blob: Blob
    start: int
    end: int
    cancelled: threading.Event

    def __len__(self) -> int:
        return self.end - self.start

    def __iter__(self) -> Iterator[bytes]:
        content = self.blob.content
        with content.open("rb") if isinstance(content, Path) else io.BytesIO(content) as stream:
            stream.seek(self.start)
            while chunk := stream.read(min(CHUNK_SIZE, self.end - stream.tell())):
                if self.cancelled.is_set():
                    raise KeyboardInterrupt
                yield chunk


class BlobUpload:
    def __init__(
        self, session: RegistrySession, repository: str, blob: Blob, cancelled: threading.Event
    ) -> None:
        self._session, self._blob, self._cancelled = session, blob, cancelled
        self._top, self._scope = f"/v2/{repository}/blobs", f"repository:{repository}:pull,push"
        self._action = f"take the blob {blob.digest} into {repository}"
        self._location, self._sent, self._in_parts = "", 0, False

    def run(self, siblings: Sequence[str]) -> str:
        """Returns `existing`, `mounted` or `pushed`. The repositories `siblings` may have it."""
        if self._exists():
            return "existing"
        if any(map(self._mount, siblings)):
            return "mounted"
        retry, furthest = self._session.retry, 0
        while (failure := self._attempt()) is not None:
            if self._exists():  # Only the last answer was lost.
                break
            if not retry.total or self._cancelled.is_set():
                raise self._error(failure)
            retry = self._pause(retry, failure)
            self._ask_for_progress()
            if self._sent > furthest:
                retry, furthest = self._session.retry, self._sent
            report(f"resuming blob: {self._blob.digest} at byte {self._sent}")
        return "pushed"

    def _exists(self) -> bool:
        response = self._session.request("HEAD", f"{self._top}/{self._blob.digest}", self._scope)
        if response.status_code in self._session.retry.status_forcelist:
            raise self._error(response)
        return response.ok

    def _mount(self, sibling: str) -> bool:
        query = f"?mount={self._blob.digest}&from={sibling}"
        scope = f"{self._scope} repository:{sibling}:pull"
        with contextlib.suppress(UserError):  # The user may not be allowed to read the sibling.
            response = self._session.request("POST", f"{self._top}/uploads/{query}", scope)
            if response.status_code == HTTPStatus.ACCEPTED:  # It has started an upload instead.
                self._follow(response)
            return response.status_code == HTTPStatus.CREATED
        return False

    def _attempt(self) -> requests.Response | ConnectionLostError | None:
        """Returns what stopped it, if another attempt could succeed."""
        request, scope, size = self._session.request, self._scope, self._blob.size
        if not self._location:
            if not (response := request("POST", f"{self._top}/uploads/", scope)).ok:
                raise self._error(response)
            self._follow(response)
        try:
            while self._sent < size:
                end = min(size, self._sent + PART_BYTES) if self._in_parts else size
                headers = {"Content-Type": "application/octet-stream"}
                if self._sent or end < size:
                    headers["Content-Range"] = f"{self._sent}-{end - 1}"
                part = _Part(self._blob, self._sent, end, self._cancelled)
                if not (response := request("PATCH", self._location, scope, headers, part)).ok:
                    return self._after_refused_part(response, "Content-Range" in headers)
                self._follow(response)
                self._sent = end
        except ConnectionLostError as error:
            self._in_parts = True
            return error
        separator = "&" if "?" in self._location else "?"
        response = request("PUT", f"{self._location}{separator}digest={self._blob.digest}", scope)
        if response.ok:
            return None
        self._check_own_copy()
        if response.status_code not in (HTTPStatus.BAD_REQUEST, *_GONE):
            raise self._error(response)
        self._location, self._sent = "", 0  # It was damaged on the way.
        return response

    def _after_refused_part(self, response: requests.Response, was_part: bool) -> requests.Response:
        status = response.status_code
        if status in self._session.retry.status_forcelist or status == _GONE[0]:
            self._in_parts = self._in_parts or status in (408, 502, 504)
        elif status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE and not self._in_parts:
            self._in_parts = True
        elif was_part:  # Some registries take a blob only in one request.
            self._location, self._in_parts = "", False
        else:
            raise self._error(response)
        return response

    def _ask_for_progress(self) -> None:
        """A registry that cannot tell, or has dropped the upload, gets the blob from the start."""
        response = self._location and self._session.request("GET", self._location, self._scope)
        if isinstance(response, requests.Response) and response.ok:
            self._follow(response)
            if held := re.fullmatch(r"(?:bytes=)?0-(\d+)", response.headers.get("Range", "")):
                self._sent = int(held[1]) and int(held[1]) + 1  # An empty upload also gives 0-0.
                return
        self._location, self._sent = "", 0

    def _follow(self, response: requests.Response) -> None:
        if location := response.headers.get("Location"):
            self._location = urljoin(response.url, location)
        elif not self._location:
            raise self._error(response)

    @staticmethod
    def _pause(retry: Retry, failure: requests.Response | ConnectionLostError) -> Retry:
        retry = retry.increment()
        retry.sleep(failure.raw if isinstance(failure, requests.Response) else None)
        return retry

    def _check_own_copy(self) -> None:
        file = self._blob.content
        if isinstance(file, Path) and f"sha256:{sha256_of(file)}" != self._blob.digest:
            raise DamagedOutputError(file)

    def _error(self, failure: requests.Response | ConnectionLostError) -> UserError:
        if isinstance(failure, requests.Response):
            return self._session.refusal(failure, self._action)
        fix = "push again when the connection is stable. The blobs that have arrived stay."
        return UserError(failure.problem, fix)
