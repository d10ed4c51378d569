"""Records a build and divides its compiler commands into bundles."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from verlforge.archive.entry import Entry, file_entry
from verlforge.archive.tar import write_tar
from verlforge.core.errors import UserError
from verlforge.core.host.settings import load_settings
from verlforge.native.build_root import BuildRoot
from verlforge.native.placement import place
from verlforge.native.run_build import run_upstream_build, shim_output, shim_state
from verlforge.native.shard import Unit, blob_of, read_unit
from verlforge.native.source import add_source
from verlforge.plan.native_specs import Build, RecordSpec
from verlforge.sandbox.outputs import output_folder
from verlforge.sandbox.store import Store


def record_build(spec: RecordSpec) -> None:
    with Store(load_settings()) as store:
        root = BuildRoot(store, spec.build.root, spec.build.source.origin)
        add_source(root, spec.build.source)
        units = recorded_units(root, spec.build)
        write_bundles(units, lambda name: recorded_file(root, name), spec.bundles)


def recorded_units(root: BuildRoot, build: Build) -> dict[str, Unit]:
    run_upstream_build(root, build, "record")
    folder = output_folder(root.tmp, f"{shim_state(root).name}/units")
    names = [f"units/{path.name}" for path in folder.glob("*.json")] if folder else []
    if not names:
        raise UserError(
            f"{root.origin} sets `build.shards`, but the build compiled nothing under /build.",
            "remove the setting, or check why the build skipped its extensions.",
        )
    return {name: read_unit(recorded_file(root, name), root.origin) for name in sorted(names)}


def write_bundles(
    units: Mapping[str, Unit], read: Callable[[str], bytes], bundles: Sequence[Path]
) -> None:
    shard_of = place({unit.output for unit in units.values()}, len(bundles))
    for shard, bundle in enumerate(bundles):
        members = {name: unit for name, unit in units.items() if shard_of[unit.output] == shard}
        write_tar(bundle, bundle_entries(members, read))


def bundle_entries(units: Mapping[str, Unit], read: Callable[[str], bytes]) -> Iterator[Entry]:
    """Packs only the files that the units need, so that no other edit changes the bundle."""
    blobs = {blob_of(state) for unit in units.values() for state in unit.inputs.values()}
    for name in [*sorted(units), *sorted(filter(None, blobs))]:
        yield file_entry(name, read(name))


def recorded_file(root: BuildRoot, name: str) -> bytes:
    if file := shim_output(root, name):
        return file.read_bytes()
    raise UserError(
        f"the build of {root.origin} removed /tmp/verlforge/{name}.",
        "patch the build so that it leaves /tmp/verlforge alone, or remove `build.shards`.",
    )
