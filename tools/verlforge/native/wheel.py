"""Builds a package, compiling in place or linking the objects that shards compiled."""

import os
import zipfile
from pathlib import Path

from verlforge.archive.entry import tar_entries
from verlforge.archive.tar import write_tar
from verlforge.archive.tree import TreeWriter, folder_entries
from verlforge.core.errors import UserError
from verlforge.core.host.settings import load_settings
from verlforge.native.build_root import BuildRoot
from verlforge.native.normal_wheel import normalise_wheel
from verlforge.native.run_build import DESTDIR, run_upstream_build, shim_state
from verlforge.native.source import add_source
from verlforge.plan.native_specs import Build, BuildSpec
from verlforge.sandbox.outputs import output_file, output_folder
from verlforge.sandbox.store import Store


def build_wheel(spec: BuildSpec) -> None:
    with Store(load_settings()) as store:
        pack_wheel(_built(store, spec), spec.output)


def build_files(spec: BuildSpec) -> None:
    """Builds a package that has `build.install`, and packs what it installed."""
    with Store(load_settings()) as store:
        pack_files(_built(store, spec), spec.output)


def _built(store: Store, spec: BuildSpec) -> BuildRoot:
    root = BuildRoot(store, spec.build.root, spec.build.source.origin)
    add_source(root, spec.build.source)
    link_or_compile(root, spec.build, spec.objects)
    return root


def link_or_compile(root: BuildRoot, build: Build, objects: list[Path]) -> None:
    state = TreeWriter(shim_state(root))
    for archive in objects:
        with archive.open("rb") as stream:
            state.write(tar_entries(stream))
    run_upstream_build(root, build, "replay" if objects else "direct")


def pack_wheel(root: BuildRoot, output: Path) -> None:
    fix = "leave /build/dist to pip, which writes the wheel there. Build other files elsewhere."
    dist = output_folder(root.folder, "dist")
    names = [path.name for path in dist.glob("*.whl")] if dist else []
    if len(names) != 1 or not (built := output_file(root.folder, f"dist/{names[0]}")):
        raise UserError(f"the build of {root.origin} left {len(names)} wheels, not one.", fix)
    output.mkdir(exist_ok=True)
    try:
        normalise_wheel(built, output / built.name)
    except zipfile.BadZipFile as error:
        raise UserError(f"{root.origin}: {built.name} is damaged: {error}.", fix) from error


def pack_files(root: BuildRoot, output: Path) -> None:
    installed = output_folder(root.folder, DESTDIR)
    if not installed or not any(files for _, _, files in os.walk(installed)):
        raise UserError(
            f"{root.origin}: `build.install` put no file under $DESTDIR.",
            'pass that variable on to the build, as in `make install DESTDIR="$DESTDIR"`.',
        )
    write_tar(output, folder_entries(installed, "."))
