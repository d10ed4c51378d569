"""The actions that build native packages."""

from verlforge.core.action import run_action
from verlforge.native.record import record_build
from verlforge.native.source import pack_source
from verlforge.native.wheel import build_files, build_wheel

if __name__ == "__main__":
    run_action(record=record_build, wheel=build_wheel, files=build_files, source=pack_source)
