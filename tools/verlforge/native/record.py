"""Records a build and divides its compiler commands into bundles."""

from collections.abc import Iterator, Mapping

from verlforge.archive.entry import Entry, file_entry
from verlforge.archive.tar import write_tar
from verlforge.core.errors import UserError
from verlforge.core.host.settings import load_settings
from verlforge.native.build_root import BuildRoot
from verlforge.native.placement import place
from verlforge.native.run_build import run_upstream_build, shim_output, shim_state
from verlforge.native.shard import Unit, blob_of, read_unit
from verlforge.native.source import add_source
from verlforge.plan.native_specs import RecordSpec
from verlforge.sandbox.outputs import output_folder
from verlforge.sandbox.store import Store


def record_build(spec: RecordSpec) -> None:
    with Store(load_settings()) as store:
        root = BuildRoot(store, spec.build.root, spec.build.source.origin)
        add_source(root, spec.build.source)
        run_upstream_build(root, spec.build, "record")
        folder = output_folder(root.tmp, f"{shim_state(root).name}/units")
        names = sorted(f"units/{path.name}" for path in folder.glob("*.json")) if folder else []
        units = {name: read_unit(_recorded(root, name), root.origin) for name in names}
        if not units:
            raise UserError(
                f"{root.origin} sets `build.shards`, but the build compiled nothing under /build.",
                "remove the setting, or check why the build skipped its extensions.",
            )
        shard_of = place({unit.output for unit in units.values()}, len(spec.bundles))
        for shard, bundle in enumerate(spec.bundles):
            members = {name: unit for name, unit in units.items() if shard_of[unit.output] == shard}
            write_tar(bundle, _bundle_entries(root, members))


def _bundle_entries(root: BuildRoot, units: Mapping[str, Unit]) -> Iterator[Entry]:
    """Packs only the files that the units need, so that no other edit changes the bundle."""
    blobs = {blob_of(state) for unit in units.values() for state in unit.inputs.values()}
    for name in [*units, *sorted(filter(None, blobs))]:
        yield file_entry(name, _recorded(root, name))


def _recorded(root: BuildRoot, name: str) -> bytes:
    if file := shim_output(root, name):
        return file.read_bytes()
    raise UserError(
        f"the build of {root.origin} removed /tmp/verlforge/{name}.",
        "patch the build so that it leaves /tmp/verlforge alone, or remove `build.shards`.",
    )
