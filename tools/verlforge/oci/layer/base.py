"""Makes our first layer above a base image, and lists what our other layers must preserve."""

import json
import os
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from verlforge.archive.entry import Kind
from verlforge.archive.layers import whiteout
from verlforge.archive.package import package_entries, reading
from verlforge.archive.python_layout import PythonLayout
from verlforge.core.host.settings import load_settings
from verlforge.oci.layer.image_tree import BASE, STACK
from verlforge.oci.layer.listing import Listed
from verlforge.oci.layer.writer import writing_layer
from verlforge.plan.image_specs import WhiteoutsSpec
from verlforge.sandbox.base_image import flattened, uninstalling
from verlforge.sandbox.store import Store


def pack_whiteouts(spec: WhiteoutsSpec) -> None:
    """Hides the base image's Python packages that the stack replaces with other versions."""
    with Store(load_settings()) as store, writing_layer(spec.name, spec.outputs) as layer:
        tree = flattened(store, spec.base.blobs)
        whiteouts = list(uninstalling(tree, spec.python, spec.base.replaced))
        layer.add(whiteouts, STACK)
        headers = _headers(spec.base.blobs)
        with spec.base_listing.open("w") as listing:
            for listed in _listed(tree, {entry.path for entry in whiteouts}):
                header = headers.get((listed.path, listed.kind), (listed.mode, 0, 0))
                true = listed._replace(mode=header[0], uid=header[1], gid=header[2])
                listing.write(json.dumps(true) + "\n")


def _headers(blobs: Sequence[Path]) -> dict[tuple[str, str], tuple[int, int, int]]:
    """Reads each path's last mode and owner, which an unpacked tree does not keep."""
    headers = {}
    for blob in blobs:
        with reading(blob):
            for entry in package_entries(blob, PythonLayout()):
                kind = Kind.FILE if entry.kind is Kind.HARDLINK else entry.kind
                headers[entry.path, kind.value] = (entry.mode, entry.uid, entry.gid)
    return headers


def _listed(tree: Path, hidden: Collection[str], folder: str = "") -> Iterator[Listed]:
    for child in sorted(os.scandir(tree / folder), key=lambda child: child.name):
        path = os.path.join(folder, child.name)
        if whiteout(path).path in hidden:
            continue
        if child.is_symlink():
            yield Listed(path, Kind.SYMLINK.value, 0o777, 0, os.readlink(child), BASE)
        elif child.is_dir():
            yield Listed(path, Kind.FOLDER.value, 0o755, 0, "", BASE)
            yield from _listed(tree, hidden, path)
        else:
            yield Listed(path, Kind.FILE.value, 0o644, 0, "", BASE)
