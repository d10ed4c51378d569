"""Gets the trees of a root from the store, unpacking those that it lacks."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from verlforge.root.dpkg import configuration
from verlforge.root.store import Store
from verlforge.unpack.package import package_entries, reading
from verlforge.unpack.python_layout import PythonLayout
from verlforge.unpack.tree import TreeWriter

_HEAVY_BYTES = 30_000_000


def unpacked(store: Store, packages: Mapping[Path, str], layout: PythonLayout) -> Path:
    """One tree with these packages or layers, each given with its SHA-256."""

    def fill(folder: Path) -> None:
        writer = TreeWriter(folder)
        for package in packages:
            with reading(package):
                writer.write(package_entries(package, layout))

    return store.tree([repr(layout), *packages.values()], fill)


def layer_trees(store: Store, layers: Iterable[Mapping[str, str]]) -> list[Path]:
    """A tree for each layer, given as the paths of its blob and its descriptor."""
    trees = []
    for layer in layers:
        digest = json.loads(Path(layer["descriptor"]).read_text())["diff_id"]
        trees.append(unpacked(store, {Path(layer["blob"]): digest}, PythonLayout()))
    return trees


def package_trees(store: Store, packages: Mapping[Path, str], layout: PythonLayout) -> list[Path]:
    """A configured root of these packages, each given with its SHA-256."""

    def trees_of(*endings: str) -> list[Path]:
        chosen = {path: digest for path, digest in packages.items() if path.name.endswith(endings)}
        # Heavy packages stand alone, so that roots which differ in a detail still share them.
        heavy = [{path: chosen[path]} for path in chosen if path.stat().st_size > _HEAVY_BYTES]
        light = {path: chosen[path] for path in chosen if path.stat().st_size <= _HEAVY_BYTES}
        return [unpacked(store, group, layout) for group in [light, *heavy] if group]

    debs = [path for path in packages if path.suffix == ".deb"]
    system = trees_of(".deb")
    system.append(_configured(store, debs, system))
    return [*system, *trees_of(".conda", ".tar.bz2"), *trees_of(".whl")]


def _configured(store: Store, debs: Sequence[Path], trees: Sequence[Path]) -> Path:
    def fill(folder: Path) -> None:
        TreeWriter(folder).write(configuration(debs, trees, store.scratch()))

    return store.tree(["configured", *(tree.name for tree in trees)], fill)
