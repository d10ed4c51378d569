"""Makes the layers that hold packages."""

import contextlib
import functools
import json
from collections.abc import Callable, Iterable, Iterator

from verlforge.archive.entry import Entry
from verlforge.archive.package import package_entries, reading
from verlforge.core.host.settings import load_settings
from verlforge.native.build_root import BuildRoot
from verlforge.oci.layer.bytecode import with_bytecode, with_bytecode_of_root
from verlforge.oci.layer.prune import Pruner
from verlforge.oci.layer.writer import writing_layer
from verlforge.plan.image_specs import PackagesSpec
from verlforge.sandbox.store import Store


def pack_packages(spec: PackagesSpec) -> None:
    layout = spec.python
    used_patterns: set[str] = set()
    with _compiler(spec) as add_bytecode, writing_layer(spec.name, spec.outputs) as layer:
        for package in spec.packages:
            pruner = Pruner(package.prune)
            for path in package.paths:
                entries = pruner.kept(package_entries(path, layout))
                # A deb's Python files belong to Debian's interpreter, not to the image's.
                if path.suffix != ".deb":
                    entries = add_bytecode(entries, f"{layout.scripts}/")
                with reading(path):
                    layer.add(entries, package.name)
            used_patterns |= pruner.used
    spec.used_patterns.write_text(json.dumps(sorted(used_patterns)))


@contextlib.contextmanager
def _compiler(spec: PackagesSpec) -> Iterator[Callable[[Iterable[Entry], str], Iterator[Entry]]]:
    if not spec.bytecode_root:
        yield with_bytecode
        return
    with Store(load_settings()) as store:
        yield functools.partial(
            with_bytecode_of_root, BuildRoot(store, spec.bytecode_root, spec.name)
        )
