"""An HTTP server on loopback that can be told to misbehave."""

import base64
import contextlib
import hashlib
import json
import socket
import ssl
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


class FileServer(ThreadingHTTPServer):
    """`files` maps paths to bytes. Each item of `faults` spoils one request.

    A fault is a status, a status with headers, "cut" (the connection), or "short" or "damaged"
    (the body, which then looks whole).

    A path in `stalls` gets half of its body, and then silence until it is taken out again.

    With a `login` of "user:password", every request needs it. `redirects` maps paths to URLs.
    `certificate` is a file from `self_signed`, and turns TLS on. `clients` is such a file too,
    which each client must then present.
    """

    def __init__(self, certificate=None, clients=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        if certificate:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(certificate)
            if clients:
                tls.verify_mode = ssl.CERT_REQUIRED
                tls.load_verify_locations(clients)
            self.socket = tls.wrap_socket(self.socket, True, do_handshake_on_connect=False)
            self.url = self.url.replace("http:", "https:")
        self.login, self.redirects = None, {}
        self.files, self.headers, self.faults, self.requests = {}, {}, [], []
        self.stalls, self.stalled = set(), threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *details):
        self.stalls.clear()
        self.shutdown()
        super().__exit__(*details)

    def handle_error(self, request, address):
        # Tests make handshakes fail and kill clients on purpose.
        if not self.url.startswith("https:") and not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, address)

    @contextlib.contextmanager
    def restored(self):
        """Undoes the block's changes to what is served, and ends its faults and stalls."""
        saved = [(table, dict(table)) for table in (self.files, self.headers)]
        try:
            yield
        finally:
            self.faults.clear()
            self.stalls.clear()
            for table, content in saved:
                table.clear()
                table.update(content)

    def publish(self, filename, content):
        """Lists a wheel or sdist on a Python index at /simple."""
        page = f"/simple/{filename.partition('-')[0].replace('_', '-')}/"
        link = f'<a href="../../files/{filename}">{filename}</a>\n'
        self.files[page] = self.files.get(page, b"") + link.encode()
        self.files[f"/files/{filename}"] = content

    def publish_on_hub(self, kind, name, commit, files):
        """Makes `files` the main branch of a model or data set, as Hugging Face's API tells it."""
        api, tree = f"/api/{kind}s/{name}", []
        for path, content in files.items():
            sha256, size = hashlib.sha256(content).hexdigest(), len(content)
            tree.append({"type": "file", "path": path, "size": size, "oid": sha256[:40]})
            if path.endswith(".safetensors"):
                tree[-1]["lfs"] = {"oid": sha256, "size": size, "pointerSize": 130}
            url_path = f"{'/datasets' * (kind == 'dataset')}/{name}/resolve/{commit}/{path}"
            self.files[url_path] = content
            self.headers[url_path] = {"X-Repo-Commit": commit, "ETag": sha256}
        for revision in ("main", commit):
            self.files[f"{api}/revision/{revision}"] = json.dumps(
                {"id": name, "sha": commit}
            ).encode()
        self.files[f"{api}/tree/{commit}"] = json.dumps(tree).encode()


class Proxy(FileServer):
    """An HTTP proxy that sends everything to one server, whichever one a request names."""

    def __init__(self, target):
        super().__init__()
        self.target, self.RequestHandlerClass = target, _ProxyHandler


def basic(login):
    return f"Basic {base64.b64encode(login.encode()).decode()}"


def self_signed(path):
    """Writes a certificate for 127.0.0.1 with its key, and the certificate alone as NAME.crt."""
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    command += ["-nodes", "-subj", f"/CN={path.stem}", "-config", "/dev/null"]
    command += ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    public = path.with_suffix(".crt")
    subprocess.run([*command, "-keyout", path, "-out", public], check=True, capture_output=True)
    path.write_text(path.read_text() + public.read_text())
    return path


class _ProxyHandler(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self.server.requests.append((self.path, dict(self.headers)))
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        with socket.create_connection(self.server.target.server_address) as target:
            threading.Thread(target=_pipe, args=(self.connection, target), daemon=True).start()
            _pipe(target, self.connection)

    def do_GET(self):
        self.server.requests.append((self.path, dict(self.headers)))
        request = f"{self.command} {urlsplit(self.path).path} HTTP/1.0\r\n"
        request += "".join(f"{name}: {value}\r\n" for name, value in self.headers.items())
        with socket.create_connection(self.server.target.server_address) as target:
            target.sendall(f"{request}\r\n".encode())
            _pipe(target, self.connection)

    do_HEAD = do_GET


def _pipe(source, target):
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        path = unquote(self.path.partition("?")[0]).replace("/./", "/")
        self.server.requests.append((path, dict(self.headers)))
        fault = self.server.faults.pop(0) if self.server.faults else None
        content = self.server.files.get(path)
        if self.server.login and self.headers.get("Authorization") != basic(self.server.login):
            fault = 401
        elif path in self.server.redirects:
            fault, content = (302, {"Location": self.server.redirects[path]}), b""
        if isinstance(fault, int) or content is None:
            self.send_error(fault or 404)
            return
        if isinstance(fault, tuple):
            self.send_response(fault[0])
            for name, value in {**fault[1], "Content-Length": 0}.items():
                self.send_header(name, str(value))
            self.end_headers()
            return
        if fault in ("short", "damaged"):
            content = content[:-1] if fault == "short" else content[::-1]
        start, _, end = self.headers.get("Range", "").removeprefix("bytes=").partition("-")
        resumed = bool(start) and not end
        body = content[int(start) :] if resumed else content
        self.send_response(206 if resumed else 200)
        self.send_header("Content-Length", str(len(body)))
        self.send_header(
            "Content-Type", "text/html" if path.endswith("/") else "application/binary"
        )
        for name, value in self.server.headers.get(path, {}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            partly = fault == "cut" or path in self.server.stalls
            self.wfile.write(body[: len(body) // 2] if partly else body)
            while path in self.server.stalls:
                self.server.stalled.set()
                time.sleep(0.02)

    def log_message(self, *_):
        pass
