"""Makes the layers that hold packages."""

import json

from verlforge.archive.package import package_entries, reading
from verlforge.oci.layer.bytecode import with_bytecode
from verlforge.oci.layer.prune import Pruner
from verlforge.oci.layer.writer import writing_layer
from verlforge.plan.image_specs import PackagesSpec


def pack_packages(spec: PackagesSpec) -> None:
    layout = spec.python
    used_patterns: set[str] = set()
    with writing_layer(spec.name, spec.outputs) as layer:
        for package in spec.packages:
            pruner = Pruner(package.prune)
            for path in package.paths:
                entries = pruner.kept(package_entries(path, layout))
                # A deb's Python files belong to Debian's interpreter, not to the image's.
                if path.suffix != ".deb":
                    entries = with_bytecode(entries, not_under=f"{layout.scripts}/")
                with reading(path):
                    layer.add(entries, package.name)
            used_patterns |= pruner.used
    spec.used_patterns.write_text(json.dumps(sorted(used_patterns)))
