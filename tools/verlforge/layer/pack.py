"""Makes the layers that hold packages."""

from __future__ import annotations

import json
from pathlib import Path

from verlforge.action import Spec
from verlforge.layer.bytecode import with_bytecode
from verlforge.layer.prune import Pruner
from verlforge.layer.writer import writing_layer
from verlforge.unpack.package import package_entries, reading
from verlforge.unpack.python_layout import PythonLayout


def pack_packages(spec: Spec) -> None:
    layout = PythonLayout(**spec["python"])
    used_patterns: set[str] = set()
    with writing_layer(spec["name"], spec["outputs"]) as layer:
        for package in spec["packages"]:
            pruner = Pruner(**package["prune"])
            for path in map(Path, package["paths"]):
                entries = pruner.kept(package_entries(path, layout))
                # A deb's Python files belong to Debian's interpreter, not to the image's.
                if path.suffix != ".deb":
                    entries = with_bytecode(entries, not_under=f"{layout.scripts}/")
                with reading(path):
                    layer.add(entries, package["name"])
            used_patterns |= pruner.used
    Path(spec["used_patterns"]).write_text(json.dumps(sorted(used_patterns)))
