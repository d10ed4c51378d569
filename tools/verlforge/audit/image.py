"""The image under audit."""

from __future__ import annotations

import functools
import json
import posixpath
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from verlforge.audit.files import Files
from verlforge.core import process
from verlforge.oci.built import BuiltImage
from verlforge.sandbox.outputs import output_file
from verlforge.sandbox.sandbox import Mount, Sandbox
from verlforge.sandbox.store import Store

WORK = "/tmp/verlforge-audit"
"""Where a command in the image finds the files that it was given."""
_UID = 54321  # No image has a passwd entry for it, as on most clusters.
_DOCKERS_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


@dataclass(frozen=True)
class Layer:
    digest: str
    """The digest of the uncompressed layer."""
    size: int


@dataclass
class Image:
    store: Store
    config: Mapping[str, Any]
    """The whole OCI configuration."""
    layers: Sequence[Layer]
    trees: Sequence[Path]
    histories: Sequence[Path]
    """These trees hold every layer's files that may have credentials, even hidden ones."""

    @classmethod
    def built(cls, image: BuiltImage, store: Store) -> Image:
        config, manifest = (json.loads(f.read_text()) for f in (image.config, image.manifest))
        sizes = (layer["size"] for layer in manifest["layers"])
        layers = list(map(Layer, config["rootfs"]["diff_ids"], sizes))
        return cls(store, config, layers, trees := image.trees(store), trees)

    @functools.cached_property
    def files(self) -> Files:
        return Files(self.trees)

    @property
    def settings(self) -> Mapping[str, Any]:
        return self.config.get("config") or {}

    @property
    def env(self) -> dict[str, str]:
        assignments = (text.partition("=")[::2] for text in self.settings.get("Env") or [])
        return {"PATH": _DOCKERS_PATH, **dict(assignments)}

    @property
    def working_folder(self) -> str:
        return posixpath.join("/", str(self.settings.get("WorkingDir") or ""))

    def run(
        self, command: Sequence[str], given: Mapping[str, str], seconds: float = 0
    ) -> tuple[process.Result, Callable[[str], str]]:
        """Runs as an unknown user, on a read-only root and with no network.

        It also returns a function that reads a file of WORK, as the command left it. With
        `seconds`, the command is killed after that time.
        """

        def read(name: str) -> str:
            file = output_file(tmp, f"{work.name}/{name}")
            return file.read_text(errors="replace") if file else ""

        tmp = self.store.scratch()
        (work := tmp / Path(WORK).name).mkdir()
        for name, text in given.items():
            (work / name).write_text(text, errors="surrogateescape")
        env, mounts = {"HOME": "/tmp", **self.env}, [Mount(tmp, "/tmp", writable=True)]
        sandbox = Sandbox(self.trees, env, mounts, "/tmp", _UID, _UID, read_only=True)
        if seconds:
            watchdog = f"(command -p sleep {seconds:.0f} && kill -9 $$) > /dev/null 2>&1 &"
            command = ["/bin/sh", "-c", f'{watchdog} exec "$@"', "verlforge", *command]
        return sandbox.run(command), read
