"""Prints the files and dependencies of each distribution in a folder, for a repository rule."""

from __future__ import annotations

import json
import sys
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from verlforge.core.errors import run_main


def _target(name: str) -> str:
    return canonicalize_name(name).replace("-", "_")


def _files(folder: Path, distribution: metadata.Distribution) -> list[str]:
    """Lists the files, except RECORD and the generated scripts, which hold this machine's paths."""
    files = []
    for line in (distribution.read_text("RECORD") or "").splitlines():
        path = line.rsplit(",", 2)[0].removeprefix("../../")
        if path.endswith("/RECORD") or " " in path or not (folder / path).is_file():
            continue
        with (folder / path).open("rb") as stream:
            if not (path.startswith("bin/") and stream.read(2) == b"#!"):
                files.append(path)
    return sorted(files)


def main() -> None:
    folder = Path(sys.argv[1])
    found = {_target(dist.name): dist for dist in metadata.distributions(path=[str(folder)])}
    targets = {}
    for name, distribution in sorted(found.items()):
        needs = map(Requirement, distribution.requires or [])
        deps = {_target(r.name) for r in needs if not r.marker or r.marker.evaluate({"extra": ""})}
        targets[name] = {"files": _files(folder, distribution), "deps": sorted(deps)}
    print(json.dumps(targets))


if __name__ == "__main__":
    run_main(main)
