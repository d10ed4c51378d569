"""Makes the layer that follows a base image's, and lists what our other layers must respect."""

import json
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from verlforge.archive.entry import Kind
from verlforge.archive.python_layout import PythonLayout
from verlforge.core.action import Spec
from verlforge.core.host.settings import load_settings
from verlforge.oci.layer.listing import Listed
from verlforge.oci.layer.writer import writing_layer
from verlforge.sandbox.base_image import flattened, uninstalling
from verlforge.sandbox.store import Store


def pack_whiteouts(spec: Spec) -> None:
    """Hides the base's Python packages of which the stack has other versions."""
    base = spec["base"]
    with Store(load_settings()) as store, writing_layer(spec["name"], spec["outputs"]) as layer:
        tree = flattened(store, [Path(blob) for blob in base["blobs"]])
        layer.add(uninstalling(tree, PythonLayout(**spec["python"]), base["replaced"]), "the stack")
        with Path(spec["base_listing"]).open("w") as listing:
            listing.writelines(f"{json.dumps(listed)}\n" for listed in _links_and_folders(tree))


def _links_and_folders(tree: Path, folder: str = "") -> Iterator[Listed]:
    for child in sorted(os.scandir(tree / folder), key=lambda child: child.name):
        path = os.path.join(folder, child.name)
        if child.is_symlink():
            yield Listed(path, Kind.SYMLINK.value, 0o777, 0, os.readlink(child), "the base")
        elif child.is_dir():
            if (mode := stat.S_IMODE(child.stat().st_mode)) != 0o755:
                yield Listed(path, Kind.FOLDER.value, mode, 0, "", "the base")
            yield from _links_and_folders(tree, path)
