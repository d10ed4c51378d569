"""The files of a base image, and which of them a stack's Python packages replace."""

import csv
import json
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from verlforge.archive.entry import Entry
from verlforge.archive.layers import LayerStacker, whiteout
from verlforge.archive.package import package_entries, reading
from verlforge.archive.python_layout import PythonLayout
from verlforge.sandbox.store import Store


@dataclass(frozen=True)
class BaseImage:
    config: Path
    blobs: list[Path]
    replaced: list[str]
    """The names of its Python packages that the stack replaces."""


def flattened(store: Store, blobs: Sequence[Path]) -> Path:
    """Merges the layers into one tree, because an image may have too many layers to mount.

    Each blob's file name must hold its hash, since the names identify the tree.
    """

    def fill(folder: Path) -> None:
        stacker = LayerStacker(folder)
        for blob in blobs:
            with reading(blob):
                stacker.stack(package_entries(blob, PythonLayout()))

    return store.tree(["flattened", *(blob.name for blob in blobs)], fill)


def with_layer(
    store: Store, tree: Path, identity: Iterable[str], layer: Callable[[], Iterable[Entry]]
) -> Path:
    """Returns a hard-linked copy of `tree` with one more layer, which may hide files."""

    def fill(folder: Path) -> None:
        stacker = LayerStacker(folder)
        stacker.link_all(tree)
        stacker.stack(layer())

    return store.tree(["stacked", tree.name, *identity], fill)


def base_tree(store: Store, base: BaseImage, layout: PythonLayout) -> Path:
    """Returns the base's tree without the Python packages that the stack replaces."""
    tree = flattened(store, base.blobs)
    if not (names := base.replaced):
        return tree
    return with_layer(
        store, tree, [repr(layout), *names], lambda: uninstalling(tree, layout, names)
    )


def environment_of(config_file: Path) -> dict[str, str]:
    assignments = (json.loads(config_file.read_bytes()).get("config") or {}).get("Env") or []
    return dict(assignment.partition("=")[::2] for assignment in assignments)


def uninstalling(tree: Path, layout: PythonLayout, names: Sequence[str]) -> Iterator[Entry]:
    """Hides what `pip uninstall` would remove. Packages in other folders are only shadowed."""
    site = layout.site_packages
    doomed: set[str] = set()
    for info in (tree / site).glob("*.*-info"):
        if re.sub("[-_.]+", "-", info.stem.partition("-")[0]).lower() in names:
            doomed.add(f"{site}/{info.name}")
            doomed.update(_recorded_files(tree, site, info / "RECORD"))
    folders = {str(parent) for path in doomed for parent in Path(path).parents}
    # An empty folder would still import, as a namespace package.
    for folder in sorted((f for f in folders if f.startswith(f"{site}/")), reverse=True):
        children = {f"{folder}/{child.name}" for child in (tree / folder).iterdir()}
        if children - {f"{folder}/__pycache__"} <= doomed:
            doomed.add(folder)
    for path in sorted(doomed):
        if doomed.isdisjoint(map(str, Path(path).parents)):
            yield whiteout(path)


def _recorded_files(tree: Path, site: str, record: Path) -> Iterator[str]:
    if record.is_file() and record.resolve() == record:
        for row in filter(None, csv.reader(record.read_text(errors="replace").splitlines())):
            path = posixpath.normpath(posixpath.join(f"/{site}", row[0])).lstrip("/")
            file = tree / path
            if file.parent.resolve() == file.parent and (file.is_symlink() or file.is_file()):
                yield path
