"""Servers on loopback: signed apt repositories, a git server and an image registry."""

import contextlib
import hashlib
import os
import socket
import subprocess
import tempfile
import time
from pathlib import Path


def _output(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, **options).stdout


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextlib.contextmanager
def listening(command):
    """Runs a server whose command has {port} in it, and gives its host and port."""
    port = free_port()
    words = [str(word).format(port=port) for word in command]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while True:
                assert server.poll() is None, f"{words} ended"
                with socket.socket() as client:
                    if client.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.02)
            yield f"127.0.0.1:{port}"
        finally:
            server.terminate()


def registry():
    return listening([os.environ["CRANE"], "registry", "serve", "--address=127.0.0.1:{port}"])


@contextlib.contextmanager
def signer(*key_options):
    """Gives a function that runs gpg with a new key."""
    # The agent's socket needs a short path.
    with tempfile.TemporaryDirectory(dir="/tmp") as home:

        def gpg(*arguments, content=b""):
            return _output("gpg", "--homedir", home, "--batch", *arguments, input=content)

        try:
            gpg(*key_options, "--passphrase=", "--quick-gen-key", "Test archive", "rsa3072", "sign")
            yield gpg
        finally:
            _output("gpgconf", "--homedir", home, "--kill", "all")


def publish_index(server, gpg, top, suite, index):
    """Signs and serves a list of debs at `top`. The suite ./ makes a flat repository."""
    flat = suite == "./"
    folder = top if flat else f"{top}/dists/{suite}"
    path = "Packages" if flat else "main/binary-amd64/Packages"
    release = "" if flat else f"Suite: {suite}\nCodename: {suite}\nComponents: main\n"
    release += (
        "Date: Thu, 01 Jan 2026 00:00:00 UTC\nArchitectures: amd64\nSHA256:\n"
        f" {hashlib.sha256(index).hexdigest()} {len(index)} {path}\n"
    )
    server.files[f"{folder}/{path}"] = index
    server.files[f"{folder}/InRelease"] = gpg("--clearsign", content=release.encode())
    server.files[f"{top}/key"] = gpg("--export", *["--armor"] * (not flat))


def publish_debs(server, gpg, top, suite, debs):
    stanzas = []
    for deb in debs:
        server.files[f"{top}/pool/{deb.name}"] = content = deb.read_bytes()
        stanzas.append(
            f"{deb.with_suffix('.control').read_text()}Filename: ./pool/{deb.name}\n"
            f"Size: {len(content)}\nSHA256: {hashlib.sha256(content).hexdigest()}\n"
        )
    publish_index(server, gpg, top, suite, "\n".join(stanzas).encode())


class GitServer(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = Path(folder)
        self.folder.mkdir(exist_ok=True)
        # Not through `git daemon`, whose child would outlive it.
        daemon = Path(_output("git", "--exec-path", text=True).strip(), "git-daemon")
        options = ["--listen=127.0.0.1", "--port={port}", "--export-all", f"--base-path={folder}"]
        self.url = "git://" + self.enter_context(listening([daemon, *options]))

    def git(self, name, *arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
        env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        command = ["git", *identity, *arguments]
        return _output(*command, cwd=self.folder / name, env=env, text=True).strip()

    def commit(self, name, files, submodules=None):
        """`submodules` maps a path to a URL and a commit. Returns the new commit."""
        (self.folder / name).mkdir(exist_ok=True)
        self.git(name, "init", "--quiet", "--initial-branch=main")
        for path, text in files.items():
            (self.folder / name / path).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name / path).write_bytes(text.encode())
            self.git(name, "add", "--", path)
        for path, (url, commit) in (submodules or {}).items():
            for key, value in (("path", path), ("url", url)):
                self.git(name, "config", "--file=.gitmodules", f"submodule.{path}.{key}", value)
            self.git(name, "add", ".gitmodules")
            self.git(name, "update-index", "--add", "--cacheinfo", f"160000,{commit},{path}")
        self.git(name, "commit", "--quiet", "--allow-empty", "--message=A commit")
        return self.git(name, "rev-parse", "HEAD")

    def forget(self, name, commit):
        """Rewrites history so that the server no longer has the commit."""
        self.git(name, "reset", "--hard", f"{commit}~")
        for tag in self.git(name, "tag", "--contains", commit).split():
            self.git(name, "tag", "--delete", tag)
        self.git(name, "reflog", "expire", "--expire=now", "--all")
        self.git(name, "gc", "--prune=now", "--quiet")
