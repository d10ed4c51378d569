"""Records a build on its skeleton, and turns that into the bundles of the real source."""

import hashlib
from dataclasses import asdict

from verlforge.archive.entry import tar_entries
from verlforge.archive.tar import write_tar
from verlforge.core.errors import UserError
from verlforge.core.host.settings import load_settings
from verlforge.native import shim
from verlforge.native.build_root import BuildRoot
from verlforge.native.pass_through.split import real_contents, unpack, write_part
from verlforge.native.pass_through.stand_ins import EXCLUDE_FIX, MARK, blaming_stand_ins
from verlforge.native.record import bundle_entries, recorded_file, recorded_units, write_bundles
from verlforge.native.root_bytecode import root_bytecode
from verlforge.native.shard import blob_of, read_unit
from verlforge.plan.pass_through_specs import FillBundlesSpec, RecordSkeletonSpec
from verlforge.sandbox.store import Store


def record_skeleton(spec: RecordSkeletonSpec) -> None:
    """Writes one bundle with all units."""
    with Store(load_settings()) as store:
        root = BuildRoot(store, spec.build.root, spec.build.source.origin)
        unpack(root, [spec.skeleton])
        with blaming_stand_ins():
            units = recorded_units(root, spec.build)
        write_tar(spec.output, bundle_entries(units, lambda name: recorded_file(root, name)))
        write_part(spec.bytecode, root_bytecode(root))


def fill_bundles(spec: FillBundlesSpec) -> None:
    """Gives the bytes that recording the real source would, so that the same shards are cached."""
    with spec.recording.open("rb") as stream:
        files = {entry.path: b"".join(entry.chunks) for entry in tar_entries(stream)}
    digests = {}
    for stand_in, content in real_contents(spec.compiled).items():
        digests[f"blobs/{_sha256(stand_in)}"] = digest = _sha256(content)
        files[f"blobs/{digest}"] = content
    altered = {name for name, content in files.items() if name not in digests and MARK in content}
    units = {}
    for name in [name for name in files if name.startswith("units/")]:
        unit = read_unit(files[name], spec.origin)
        for path, state in unit.inputs.items():
            if (blob := blob_of(state)) in altered:
                raise UserError(
                    f"{spec.origin}: the build changed or made {path} from a file that "
                    "`build.pass_through` matches.",
                    EXCLUDE_FIX,
                )
            if blob in digests:
                unit.inputs[path] = f"{state.partition(':')[0]}:{digests[blob]}"
        filled, text = shim.record_file(name.removeprefix("units/").split("-")[0], asdict(unit))
        files[filled], units[filled] = text.encode(), unit
    write_bundles(units, files.__getitem__, spec.bundles)


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
