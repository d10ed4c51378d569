"""A Python index on loopback that answers only for the packages that a stack has assigned.

uv cannot choose an index by a pattern, but it takes each package from the first index that knows
the name, and asks no later one. So it asks this index first. Any other package is unknown here,
and uv goes on to the default index. Only pages pass through here: uv downloads the files itself.
"""

import base64
import contextlib
import hashlib
import json
import secrets
import socketserver
import threading
from collections.abc import Callable, Iterator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any

from verlforge.core.errors import UserError
from verlforge.download.simple_index import JSON_FORM

HOST = "127.0.0.2"
"""The router has a loopback address to itself, so that only it is exempted from a proxy."""
_PORTS = range(20000, 30000)  # The kernel gives none of these to an outgoing connection.

Lookup = Callable[[str], list[dict[str, Any]] | None]
"""Gives the files of a package, or None if it belongs to the default index."""


@contextlib.contextmanager
def index_router(lookup: Lookup, identity: str, failures: list[UserError]) -> Iterator[str]:
    """Yields the index's URL. An error of `lookup` stops uv, and is added to `failures`.

    uv's cache is keyed by that URL, so the same `identity` gets the same one if its port is free.
    """
    digest = hashlib.sha256(identity.encode()).hexdigest()[:16]
    try:
        server = _Server(_PORTS[int(digest, 16) % len(_PORTS)], lookup, failures)
    except OSError:
        server = _Server(0, lookup, failures)
    with server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://{server.login}@{HOST}:{server.server_address[1]}/{digest}"
        finally:
            server.shutdown()


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 128  # uv asks for 50 pages at once.

    def __init__(self, port: int, lookup: Lookup, failures: list[UserError]) -> None:
        super().__init__((HOST, port), _Handler)
        self.lookup, self.failures = lookup, failures
        # The pages hold credentials, which the machine's other users must not read.
        self.login = f"uv:{secrets.token_hex(16)}"


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def do_GET(self) -> None:
        status, body = self._answer(self.path.rstrip("/").rpartition("/")[2])
        with contextlib.suppress(ConnectionError):  # uv hangs up when another request has failed.
            self.send_response(status)
            self.send_header("Content-Type", JSON_FORM)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Cache-Control", "no-store")
            self.end_headers()
            self.wfile.write(body)

    def _answer(self, name: str) -> tuple[HTTPStatus, bytes]:
        expected = b"Basic " + base64.b64encode(self.server.login.encode())
        if not secrets.compare_digest(self.headers.get("Authorization", "").encode(), expected):
            return HTTPStatus.BAD_REQUEST, b""
        try:
            files = self.server.lookup(name)
        except UserError as error:
            self.server.failures.append(error)
            return HTTPStatus.BAD_REQUEST, b""  # uv neither retries this nor tries the next index.
        if files is None:
            return HTTPStatus.NOT_FOUND, b""
        page = {"meta": {"api-version": "1.0"}, "name": name, "files": files}
        return HTTPStatus.OK, json.dumps(page).encode()

    def log_message(self, format: str, *args: Any) -> None:
        """Logs nothing, since the client logs each request to a real index."""
