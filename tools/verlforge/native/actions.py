"""The actions that build native packages."""

from verlforge.core.worker import run_steps
from verlforge.native.pass_through.bundles import fill_bundles, record_skeleton
from verlforge.native.pass_through.split import split_source
from verlforge.native.pass_through.wheel import build_parts, fill_wheel
from verlforge.native.record import record_build
from verlforge.native.source import pack_source
from verlforge.native.wheel import build_files, build_wheel

if __name__ == "__main__":
    run_steps(
        record=record_build,
        wheel=build_wheel,
        files=build_files,
        source=pack_source,
        split=split_source,
        record_skeleton=record_skeleton,
        fill_bundles=fill_bundles,
        build_parts=build_parts,
        fill_wheel=fill_wheel,
    )
