"""Gets the trees of a root from the store, unpacking those that it lacks."""

import functools
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from verlforge.archive.layers import OverlayWriter
from verlforge.archive.package import package_entries, reading
from verlforge.archive.python_layout import PythonLayout
from verlforge.archive.tree import TreeWriter
from verlforge.sandbox.base_image import flattened, with_layer
from verlforge.sandbox.dpkg import configuration
from verlforge.sandbox.store import Store

BASE_LAYER = "base"
HIDING_LAYER = "replaced"
"""The names of a base image's layers, and of our layer with whiteouts that follows them."""
CHANGING_LAYERS = ("copy", "run")
"""The names of the layers that may hide any file below them."""
_HEAVY_BYTES = 30_000_000


@dataclass(frozen=True)
class LayerFiles:
    blob: Path
    descriptor: Path


def unpacked(store: Store, packages: Mapping[Path, str], layout: PythonLayout) -> Path:
    """Returns one tree with these packages or layers, each given with its SHA-256."""

    def fill(folder: Path) -> None:
        writer = TreeWriter(folder)
        for package in packages:
            with reading(package):
                writer.write(package_entries(package, layout))

    return store.tree([repr(layout), *packages.values()], fill)


def layer_trees(store: Store, layers: Iterable[LayerFiles]) -> list[Path]:
    """Returns the trees that hold an image's layers, with the lowest first."""
    trees, base = [], []
    for layer in layers:
        blob, descriptor = layer.blob, json.loads(layer.descriptor.read_text())
        if descriptor["name"] == BASE_LAYER:
            base.append(blob)
        elif descriptor["name"] == HIDING_LAYER:
            entries = functools.partial(package_entries, blob, PythonLayout())
            trees.append(
                with_layer(store, flattened(store, base), [descriptor["diff_id"]], entries)
            )
        elif descriptor["name"] in CHANGING_LAYERS:
            fill = functools.partial(_unpack_changes, blob)
            trees.append(store.tree(["changes", descriptor["diff_id"]], fill))
        else:
            trees.append(unpacked(store, {blob: descriptor["diff_id"]}, PythonLayout()))
    return trees


def _unpack_changes(blob: Path, folder: Path) -> None:
    with reading(blob):
        OverlayWriter(folder).write(package_entries(blob, PythonLayout()))


def package_trees(
    store: Store, packages: Mapping[Path, str], layout: PythonLayout, base: Sequence[Path] = ()
) -> list[Path]:
    """Returns the trees of a configured root on `base`. Each package comes with its SHA-256."""

    def trees_of(*endings: str) -> list[Path]:
        chosen = {path: digest for path, digest in packages.items() if path.name.endswith(endings)}
        # Each heavy package gets its own tree, which roots that differ in a detail can share.
        heavy = [{path: chosen[path]} for path in chosen if path.stat().st_size > _HEAVY_BYTES]
        light = {path: chosen[path] for path in chosen if path.stat().st_size <= _HEAVY_BYTES}
        return [unpacked(store, group, layout) for group in [light, *heavy] if group]

    debs = [path for path in packages if path.suffix == ".deb"]
    system = [*base, *trees_of(".deb")]
    if debs:
        system.append(_configured(store, debs, system))
    return [*system, *trees_of(".conda", ".tar.bz2"), *trees_of(".whl")]


def _configured(store: Store, debs: Sequence[Path], trees: Sequence[Path]) -> Path:
    def fill(folder: Path) -> None:
        TreeWriter(folder).write(configuration(debs, trees, store.scratch()))

    return store.tree(["configured", *(tree.name for tree in trees)], fill)
