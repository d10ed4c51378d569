"""Makes the layer that turns unpacked debs into a configured system."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from verlforge.archive.entry import Entry, file_entry
from verlforge.core.host.settings import load_settings
from verlforge.oci.layer.writer import writing_layer
from verlforge.plan.image_specs import AptSource, SystemSpec
from verlforge.sandbox.apt_sources import key_filename, source_stanza
from verlforge.sandbox.dpkg import configuration
from verlforge.sandbox.store import Store
from verlforge.sandbox.trees import layer_trees

_APT_EXAMPLE = "usr/share/doc/apt/examples/debian.sources"


def pack_system(spec: SystemSpec) -> None:
    with Store(load_settings()) as store, writing_layer(spec.name, spec.outputs) as layer:
        trees = layer_trees(store, spec.layers)
        layer.add(configuration(spec.debs, trees, store.scratch()), "dpkg")
        for source in spec.apt_sources:
            layer.add(_apt_source(source, trees), "dpkg")


def _apt_source(source: AptSource, trees: Sequence[Path]) -> Iterator[Entry]:
    """Points apt at the upstream server. This machine's mirror would change the image's digest."""
    name, keyring = source.name, source.keyring
    if not (url := source.url or _debian_archive(trees)):
        return
    if source.key:
        key = Path(source.key).read_bytes()
        keyring = f"/etc/apt/keyrings/{key_filename(name, key)}"
        yield file_entry(keyring[1:], key)
    text = source_stanza(url, source.suites, source.components, keyring)
    yield file_entry(f"etc/apt/sources.list.d/{name}.sources", text.encode())
    if source.priority is not None:
        pin = f'Package: *\nPin: origin "{urlsplit(url).hostname}"\n'
        pin += f"Pin-Priority: {source.priority}\n"
        yield file_entry(f"etc/apt/preferences.d/{name}.pref", pin.encode())


def _debian_archive(trees: Sequence[Path]) -> str:
    """Returns the URL that Debian's own apt package suggests."""
    examples = (tree / _APT_EXAMPLE for tree in trees)
    text = "".join(example.read_text() for example in examples if example.is_file())
    return next(iter(re.findall(r"^URIs: (\S+)", text, re.MULTILINE)), "")
