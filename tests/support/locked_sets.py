"""Takes a few packages from a lock, with all that they require, as `pip install` would."""

import zipfile
from email.parser import BytesHeaderParser
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from support.lab import LAYOUT, Lab, downloaded, locked_root
from verlforge.core.lockfile import read_lock
from verlforge.sandbox.trees import package_trees


def lab_with(store, lock, requirements):
    """Returns a lab with the lock's debs and conda packages, and the wheels that are needed."""
    wheels = {file.name: file for file in read_lock(Path(lock)).files("image", "wheel")}
    pending, seen, chosen = list(map(Requirement, requirements)), set(), {}
    assert {canonicalize_name(each.name) for each in pending} <= wheels.keys()
    while pending:
        requirement = pending.pop()
        # What the lock has no wheel for comes from conda.
        if not (file := wheels.get(canonicalize_name(requirement.name))):
            continue
        [wheel] = downloaded(store, [file])
        chosen[wheel] = file.sha256
        for extra in {"", *requirement.extras}:
            if (file.name, extra) not in seen:
                seen.add((file.name, extra))
                pending += _requirements(wheel, extra)
    root = locked_root(store, lock, "image", "deb", "conda")
    return Lab(store, [*root, *package_trees(store, dict(sorted(chosen.items())), LAYOUT)])


def _requirements(wheel, extra):
    [info] = [p for p in zipfile.Path(wheel).iterdir() if p.name.endswith(".dist-info")]
    fields = BytesHeaderParser().parsebytes((info / "METADATA").read_bytes())
    every = map(Requirement, fields.get_all("Requires-Dist", []))
    return [each for each in every if not each.marker or each.marker.evaluate({"extra": extra})]
