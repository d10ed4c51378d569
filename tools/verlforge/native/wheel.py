"""Builds a package, compiling in place or linking the objects that shards compiled."""

from pathlib import Path

from verlforge.archive.entry import tar_entries
from verlforge.archive.tar import tar_chunks
from verlforge.archive.tree import TreeWriter, folder_entries
from verlforge.core.action import Spec
from verlforge.core.errors import UserError
from verlforge.core.host.settings import load_settings
from verlforge.native.build_root import BuildRoot
from verlforge.native.normal_wheel import normalise_wheel
from verlforge.native.run_build import DESTDIR, run_upstream_build, shim_state
from verlforge.native.source import add_source
from verlforge.sandbox.store import Store


def build_wheel(spec: Spec) -> None:
    with Store(load_settings()) as store:
        [built] = _built(store, spec).folder.glob("dist/*.whl")
        Path(spec["output"]).mkdir(exist_ok=True)
        normalise_wheel(built, Path(spec["output"], built.name))


def build_files(spec: Spec) -> None:
    """For a package with `build.install`: gives an archive of what it installed."""
    with Store(load_settings()) as store:
        installed = _built(store, spec).folder / DESTDIR
        if installed.is_symlink() or not any(path.is_file() for path in installed.rglob("*")):
            raise UserError(
                f"{spec['origin']}: `build.install` put no file under $DESTDIR.",
                'pass it on to the build, as in `make install DESTDIR="$DESTDIR"`.',
            )
        with Path(spec["output"]).open("wb") as output:
            output.writelines(tar_chunks(folder_entries(installed, ".")))


def _built(store: Store, spec: Spec) -> BuildRoot:
    root = BuildRoot(store, spec)
    add_source(root, spec)
    state = TreeWriter(shim_state(root))
    for archive in spec["objects"]:
        with Path(archive).open("rb") as stream:
            state.write(tar_entries(stream))
    run_upstream_build(root, spec, "replay" if spec["objects"] else "direct")
    return root
