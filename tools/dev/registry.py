"""Writes a module registry with which Bzlmod works on a machine that cannot reach Bazel's own.

skylib and platforms come from Debian. The other modules that Bazel itself names are stand-ins,
which are enough for verlforge but build no C++, Java or Python of your own.
"""

import argparse
import json
import os
from pathlib import Path

import yaml

from verlforge.archive.deb import deb_entries
from verlforge.archive.tree import TreeWriter
from verlforge.core.errors import UserError
from verlforge.download.toolchain.install import installed


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="FOLDER", help="a new folder")


def run(arguments: argparse.Namespace) -> None:
    folder = Path(os.environ.get("BUILD_WORKING_DIRECTORY", "."), arguments.folder).resolve()
    if folder.exists():
        raise UserError(f"{folder} exists already.", "name a new folder.")
    writer = TreeWriter(folder / "debian")
    (folder / "bazel_registry.json").write_text(json.dumps({"module_base_path": "."}))
    for name, module in yaml.safe_load(Path(__file__).with_suffix(".yaml").read_bytes()).items():
        if debian := module.get("debian"):
            writer.write(deb_entries(installed(debian[0]) / f"{debian[1]}.deb"))
        source = module.get("folder", name)
        files = {f"{source}/{path}": text for path, text in module.get("files", {}).items()}
        files[f"{source}/MODULE.bazel"] = ""
        for version in module["versions"]:
            declaration = f'module(name = "{name}", version = "{version}")\n'
            files[f"modules/{name}/{version}/MODULE.bazel"] = declaration + module.get("module", "")
            location = {"type": "local_path", "path": source}
            files[f"modules/{name}/{version}/source.json"] = json.dumps(location)
        for path, text in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text)
    print(f"Add this line to your .bazelrc:\n  common --registry={folder.as_uri()}")
