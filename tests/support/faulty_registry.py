"""Docker's own registry, behind a proxy on loopback that can misbehave and can demand tokens."""

import contextlib
import http.client
import json
import re
import shutil
import socket
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from support.server import basic
from support.services import listening
from verlforge.core.host.settings import load_settings


@contextlib.contextmanager
def real_registry(folder):
    if not (program := shutil.which("docker-registry", path=load_settings().environment["PATH"])):
        pytest.skip("docker-registry is not installed")
    folder.mkdir()
    storage = {"filesystem": {"rootdirectory": str(folder)}}
    (folder / "config.yml").write_text(json.dumps({"version": "0.1", "storage": storage}))
    command = ["env", "REGISTRY_HTTP_ADDR=127.0.0.1:{port}", program, "serve"]
    with listening([*command, folder / "config.yml"]) as host:
        yield host


@dataclass
class Fault:
    """It spoils requests whose "METHOD PATH" matches, after letting `skip` of them through.

    `kind` is a status, a status with headers, or one of these words:
    `drop` closes the connection halfway through the body, and the registry hears nothing.
    `cut` does the same, but the registry gets that half.
    `mute` lets the registry act, and loses its answer.
    `corrupt` changes one byte of the body.
    """

    pattern: str
    kind: object
    times: int = 1
    skip: int = 0
    min_bytes: int = 0


@dataclass(frozen=True)
class Seen:
    line: str
    size: int
    time: float


class FaultyProxy(ThreadingHTTPServer):
    """With a `login` of "user:password" it gives tokens, each good for `token_uses` requests."""

    def __init__(self, registry):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.registry, self.host = registry, f"127.0.0.1:{self.server_port}"
        self.seen, self.lock = [], threading.Lock()
        self.login, self.token_uses, self.tokens, self.forbidden = None, 1000, {}, ()
        self.calm_down()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *details):
        self.shutdown()
        super().__exit__(*details)

    def handle_error(self, request, address):
        """Clients get killed on purpose."""

    def calm_down(self):
        self.faults, self.on_request = [], lambda line: None

    def matching(self, pattern):
        return [each for each in self.seen if re.search(pattern, each.line)]

    def take_fault(self, line, size):
        with self.lock:
            self.seen.append(Seen(line, size, time.monotonic()))
            for fault in self.faults:
                if fault.times and size >= fault.min_bytes and re.search(fault.pattern, line):
                    fault.skip -= 1
                    if fault.skip < 0:
                        fault.times -= 1
                        return fault.kind
        return None

    def allows(self, authorization, path):
        needed = re.findall(r"^/v2/(.+)/(?:blobs|manifests)/", path)
        needed += parse_qs(urlsplit(path).query).get("from", [])
        with self.lock:
            token = self.tokens.get(authorization.removeprefix("Bearer "), {"uses": 0})
            token["uses"] -= 1
            return token["uses"] >= 0 and set(needed) <= token["repositories"]

    def new_token(self, scopes):
        repositories = {scope.split(":")[1] for scope in scopes} - set(self.forbidden)
        with self.lock:
            name = f"token-{len(self.tokens)}"
            self.tokens[name] = {"uses": self.token_uses, "repositories": repositories}
        return name


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        if self.rfile.peek(1)[:1] != b"\x16":  # Clients try TLS first.
            super().handle()

    def do_GET(self):
        proxy, line = self.server, f"{self.command} {self.path}"
        size = int(self.headers.get("Content-Length", 0))
        fault = proxy.take_fault(line, size)
        proxy.on_request(line)
        body = self.rfile.read(size // 2 if fault in ("drop", "cut") else size)
        if fault == "corrupt":
            body = bytes([body[0] ^ 1]) + body[1:]
        if isinstance(fault, int | tuple):
            self.answer(*fault if isinstance(fault, tuple) else (fault, {}))
        elif self.path.startswith("/token"):
            self.give_token(parse_qs(body.decode() or urlsplit(self.path).query))
        elif proxy.login and not proxy.allows(self.headers.get("Authorization", ""), self.path):
            challenge = f'Bearer realm="http://{proxy.host}/token",service="test"'
            self.answer(401, {"WWW-Authenticate": challenge})
        elif fault == "drop":
            self.close_connection = True
        else:
            self.forward(body, size, lose_answer=fault == "mute")

    do_HEAD = do_PATCH = do_POST = do_PUT = do_GET

    def give_token(self, fields):
        login = self.server.login
        refreshes = fields.get("refresh_token") == [login.partition(":")[2]]
        if refreshes or self.headers.get("Authorization") == basic(login):
            token = self.server.new_token(" ".join(fields.get("scope", [])).split())
            self.answer(200, {}, json.dumps({"access_token": token}).encode())
        else:
            self.answer(401, {})

    def forward(self, body, size, lose_answer):
        with contextlib.closing(http.client.HTTPConnection(self.server.registry)) as registry:
            registry.request(self.command, self.path, body, dict(self.headers))
            if len(body) < size:
                registry.sock.shutdown(socket.SHUT_WR)
                registry.sock.recv(1)
            else:
                response = registry.getresponse()
                content = response.read()
        if lose_answer or len(body) < size:
            self.close_connection = True
        else:
            headers = {k: v for k, v in response.getheaders() if k != "Transfer-Encoding"}
            self.answer(response.status, headers, content)

    def answer(self, status, headers, content=b""):
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass
