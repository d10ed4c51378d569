"""Keeps results that depend only on one layer and on the audit's code, for later audits.

The results lie in the store, which notices damage, serves several audits at once and removes the
oldest. Nothing that runs the image's code belongs here, because that depends on all layers.
"""

import functools
import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import elftools

from verlforge.audit.image import Image
from verlforge.sandbox.store import Store

ORIGINS = "origins.json"
"""It lies beside a tree that holds several layers, and lists the files that came from each."""


def cached(store: Store, identity: Iterable[str], compute: Callable[[], Any]) -> Any:
    """Returns what `compute` gives, as JSON reads it back. `identity` must name all its inputs."""

    def fill(folder: Path) -> None:
        folder.mkdir()
        (folder / "result.json").write_text(json.dumps(compute()))

    folder = store.tree(["result", _code_digest(), *identity], fill)
    return json.loads((folder / "result.json").read_bytes())


def per_tree(image: Image, tree: Path, question: Sequence[str], ask: Callable[[Path], Any]) -> Any:
    """Returns `ask(tree)`. `question` names `ask` and all that it depends on besides the tree."""
    if not _is_stored(tree):
        return json.loads(json.dumps(ask(tree)))
    return cached(image.store, [json.dumps(question), tree.name], lambda: ask(tree))


def per_file(
    image: Image, paths: Iterable[str], question: Sequence[str], ask: Callable[[Path], Any]
) -> dict[str, Any]:
    """Asks about each of these regular files, and gives the answers that are not empty or false.

    `question` names `ask` and all that it depends on besides the file's content.
    """
    nodes, origins = image.files.nodes, functools.cache(_origins)

    def answers(group: list[str]) -> dict[str, Any]:
        return {path: answer for path in group if (answer := ask(Path(nodes[path].tree + path)))}

    groups: dict[str, list[str]] = {}
    for path in sorted(set(paths)):
        default, layers = origins(nodes[path].tree)
        groups.setdefault(layers.get(path, default), []).append(path)
    found: dict[str, Any] = json.loads(json.dumps(answers(groups.pop("", []))))
    for layer, group in groups.items():
        identity = [json.dumps(question), layer, json.dumps(group)]
        found |= cached(image.store, identity, functools.partial(answers, group))
    return dict(sorted(found.items()))


def _is_stored(tree: Path) -> bool:
    """The name of such a tree stands for its content."""
    return tree.with_suffix(".seal").is_file()


def _origins(folder: str) -> tuple[str, dict[str, str]]:
    """Returns what fixes the content of all files of a tree, or else that of each file."""
    if _is_stored(tree := Path(folder)):
        return tree.name, {}
    if not _is_stored(tree.parent):
        return "", {}
    layers = json.loads(tree.with_name(ORIGINS).read_bytes())
    return "", {path: digest for digest, paths in layers.items() for path in paths}


@functools.cache
def _code_digest() -> str:
    """The store adds the digest of the code that unpacks."""
    folder = Path(__file__).parent
    sources = sorted([*folder.rglob("*.py"), *folder.rglob("*.yaml")])
    parts = [elftools.__version__.encode(), *map(Path.read_bytes, sources)]
    return hashlib.sha256(b"\0".join(parts)).hexdigest()
