"""Records a build and divides its compiler commands into bundles."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from verlforge.archive.entry import Entry, file_entry
from verlforge.archive.tar import tar_chunks
from verlforge.core.action import Spec
from verlforge.core.errors import UserError
from verlforge.core.host.settings import load_settings
from verlforge.native.build_root import BuildRoot
from verlforge.native.placement import place
from verlforge.native.run_build import run_upstream_build, shim_state
from verlforge.native.source import add_source
from verlforge.sandbox.store import Store


def record_build(spec: Spec) -> None:
    with Store(load_settings()) as store:
        root = BuildRoot(store, spec)
        add_source(root, spec)
        run_upstream_build(root, spec, "record")
        state = shim_state(root)
        units = sorted(state.glob("units/*.json"))
        outputs = {unit: json.loads(unit.read_text())["output"] for unit in units}
        if not outputs:
            raise UserError(
                f"{root.origin} sets `build.shards`, but the build compiled nothing under /build.",
                "remove the setting, or check why the build skipped its extensions.",
            )
        shard_of = place(set(outputs.values()), len(spec["bundles"]))
        for shard, bundle in enumerate(spec["bundles"]):
            members = [unit for unit in units if shard_of[outputs[unit]] == shard]
            with Path(bundle).open("wb") as output:
                output.writelines(tar_chunks(_bundle_entries(members, state / "blobs")))


def _bundle_entries(units: Sequence[Path], blobs: Path) -> Iterator[Entry]:
    """The units and only the files that they read, so that no other edit changes the bundle."""
    states: set[str] = set()
    for unit in units:
        yield file_entry(f"units/{unit.name}", unit.read_bytes())
        states.update(json.loads(unit.read_text())["inputs"].values())
    for state in sorted(states):
        if state != "folder" and not state.startswith("link:"):
            yield file_entry(f"blobs/{state}", (blobs / state).read_bytes())
