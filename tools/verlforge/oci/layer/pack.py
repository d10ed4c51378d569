"""Makes the layers that hold packages."""

import contextlib
import json
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor

from verlforge.archive.entry import Entry
from verlforge.archive.package import package_entries, reading
from verlforge.core.errors import UserError
from verlforge.core.host.settings import load_settings
from verlforge.native.build_root import BuildRoot
from verlforge.oci.layer.bytecode import with_bytecode, with_bytecode_of_root
from verlforge.oci.layer.bytecode_cache import bytecode_cache
from verlforge.oci.layer.compiler import compiler_pool
from verlforge.oci.layer.prune import Pruner
from verlforge.oci.layer.writer import writing_layer
from verlforge.plan.image_specs import PackagesSpec
from verlforge.sandbox.store import Store

_AddBytecode = Callable[[Iterable[Entry], str], Iterator[Entry]]
"""Takes a package's entries, and its name without a version."""


def pack_packages(spec: PackagesSpec) -> None:
    used_patterns: set[str] = set()
    with _compiler(spec) as add_bytecode, writing_layer(spec.name, spec.outputs) as layer:
        for package in spec.packages:
            pruner = Pruner(package.prune)
            for path in package.paths:
                entries = pruner.kept(package_entries(path, spec.python))
                # A deb's Python files belong to Debian's interpreter, not to the image's.
                if path.suffix != ".deb":
                    entries = add_bytecode(entries, package.name.partition(" ")[0] + path.suffix)
                with reading(path):
                    layer.add(entries, package.name)
            used_patterns |= pruner.used
    spec.used_patterns.write_text(json.dumps(sorted(used_patterns)))


@contextlib.contextmanager
def _compiler(spec: PackagesSpec) -> Iterator[_AddBytecode]:
    settings, scripts = load_settings(), f"{spec.python.scripts}/"
    if spec.bytecode_root:
        with Store(settings) as store:
            root = BuildRoot(store, spec.bytecode_root, spec.name)
            yield lambda entries, _: with_bytecode_of_root(root, entries, scripts)
        return

    def add_bytecode(entries: Iterable[Entry], package: str) -> Iterator[Entry]:
        with bytecode_cache(settings.cache_dir, package) as cache:
            yield from with_bytecode(pool, cache, entries, scripts)

    try:
        with compiler_pool() as pool:
            yield add_bytecode
    except BrokenExecutor as error:
        raise UserError(
            f"a process that compiled the bytecode of the layer {spec.name} was killed.",
            "free some memory, or lower Bazel's --jobs, and build again.",
        ) from error
