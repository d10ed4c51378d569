"""Makes the layer that turns unpacked debs into a configured Debian system."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from verlforge.action import Spec
from verlforge.host.settings import load_settings
from verlforge.layer.writer import writing_layer
from verlforge.root.dpkg import configuration
from verlforge.root.store import Store
from verlforge.root.trees import layer_trees
from verlforge.unpack.entry import Entry, file_entry

_APT_EXAMPLE = "usr/share/doc/apt/examples/debian.sources"


def pack_system(spec: Spec) -> None:
    with Store(load_settings()) as store, writing_layer(spec["name"], spec["outputs"]) as layer:
        trees = layer_trees(store, spec["layers"])
        debs = [Path(deb) for deb in spec["debs"]]
        layer.add(configuration(debs, trees, store.scratch()), "dpkg")
        layer.add(_apt_sources(trees, spec["apt"]), "dpkg")


def _apt_sources(trees: Sequence[Path], apt: Spec) -> Iterator[Entry]:
    """Points apt at the archive that its own package suggests.

    The builder's mirror would make the digest differ between machines.
    """
    examples = (tree / _APT_EXAMPLE for tree in trees)
    text = "".join(example.read_text() for example in examples if example.is_file())
    if archive := re.search(r"^URIs: (\S+)", text, re.MULTILINE):
        sources = (
            f"Types: deb\nURIs: {archive[1]}\nSuites: {' '.join(apt['suites'])}\n"
            f"Components: {' '.join(apt['components'])}\n"
            "Signed-By: /usr/share/keyrings/debian-archive-keyring.gpg\n"
        )
        yield file_entry("etc/apt/sources.list.d/debian.sources", sources.encode())
