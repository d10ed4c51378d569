"""Runs the import command in this process, on made-up images."""

import argparse
import hashlib
import json
from types import SimpleNamespace

import yaml

from support import packages
from verlforge.cli import import_
from verlforge.config.definition import load_definition
from verlforge.config.workspace import inside
from verlforge.core.host.settings import HostSettings

DEBIAN = {
    "etc/os-release": "ID=debian\nVERSION_CODENAME=bookworm\n",
    "usr/local/bin/python3.11": "",
    "usr/local/bin/python3": "",
    "usr/local/bin/pip": "#!/usr/local/bin/python3.11\n",
    "usr/local/lib/python3.11/site-packages/six-1.0.dist-info/METADATA": "Name: six\nVersion: 1.0",
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())


def saved_image(files, settings, history=()):
    layer = packages.tar({name: text.encode() for name, text in files.items()})
    rootfs = {"diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]}
    config = {"os": "linux", "architecture": "amd64", "rootfs": rootfs, "config": settings}
    manifest = [{"Config": "config.json", "Layers": ["layer.tar"]}]
    documents = {"config.json": config | {"history": history}, "manifest.json": manifest}
    members = {name: json.dumps(document).encode() for name, document in documents.items()}
    return packages.tar(members | {"layer.tar": layer})


def run_import(workspace, monkeypatch, capsys, words):
    """Returns the stack, what was printed, and each list of notes on one line."""
    monkeypatch.chdir(workspace)
    settings = HostSettings(cache_dir=str(workspace.parent / "cache"))
    monkeypatch.setattr(import_, "discover", lambda _: settings)
    for name in ("BUILD_WORKSPACE_DIRECTORY", "BUILD_WORKING_DIRECTORY"):
        monkeypatch.setenv(name, str(workspace))
    import_.add_arguments(parser := argparse.ArgumentParser())
    parser.set_defaults(crane=None, usage_error=parser.error)
    import_.run(parser.parse_args(["--name=team", *words]))
    text, output = (workspace / "images/team/stack.yaml").read_text(), capsys.readouterr()
    lists = {part.split()[0]: " ".join(part.split()) for part in output.out.split("\n\n")}

    def definition():
        with inside(workspace):
            return load_definition("team")

    return SimpleNamespace(
        keys=yaml.safe_load(text),
        text=text,
        output=output.out + output.err,
        to_do=lists.get("To", ""),
        differs=lists.get("Translated,", ""),
        not_needed=lists.get("Not", ""),
        definition=definition,
    )
