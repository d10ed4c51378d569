"""Compiles one bundle. This is a separate program, so that few code changes recompile a kernel."""

import json
import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from verlforge.archive.entry import (
    Entry,
    Kind,
    MalformedPackageError,
    file_entry,
    relative_path,
    tar_entries,
)
from verlforge.archive.tar import write_tar
from verlforge.archive.tree import TreeWriter
from verlforge.core.action import from_json, run_action
from verlforge.core.errors import UserError
from verlforge.core.host.settings import load_settings
from verlforge.native.build_root import BUILD, BuildRoot
from verlforge.plan.native_specs import ShardSpec
from verlforge.sandbox.outputs import output_file
from verlforge.sandbox.store import Store

_STATE = re.compile(r"absent|folder|link:[^\0]+|(?:file|program):(?P<sha256>[0-9a-f]{64})")
_ABSENT_LIST = "verlforge/absent"
_REMOVE_ABSENT = f'/usr/bin/xargs -0 /bin/rm -rf -- </tmp/{_ABSENT_LIST} && exec "$@"'


@dataclass(frozen=True)
class Unit:
    """One compiler command, as the shim recorded it."""

    command: list[str]
    cwd: str
    env: dict[str, str]
    source: str
    output: str
    inputs: dict[str, str]
    """The state of each path that the command needs and that differs from the pristine root."""
    unchecked: list[str]
    """The inputs that a replay does not compare."""


def read_unit(record: bytes, origin: str) -> Unit:
    """Checks the record, because the build that it comes from could have written anything."""
    try:
        unit: Unit = from_json(Unit, json.loads(record))
        for path in [unit.output, *unit.inputs]:
            if path != f"/{relative_path(path)}" or path in ("/", BUILD, "/tmp"):
                raise ValueError(path)
        folders = {posixpath.dirname(path) for path in unit.inputs}
        for path, state in unit.inputs.items():
            if not _STATE.fullmatch(state) or (
                path in folders and state not in ("folder", "absent")
            ):
                raise ValueError(f"{path}: {state}")
        if not unit.output.startswith(f"{BUILD}/"):
            raise ValueError(unit.output)
    except (AttributeError, IndexError, MalformedPackageError, TypeError, ValueError) as error:
        raise UserError(
            f"the build of {origin} damaged the record of a compiler command: {error}",
            "patch the build so that it leaves /tmp/verlforge alone, or remove `build.shards`.",
        ) from error
    return unit


def blob_of(state: str) -> str | None:
    """Returns the name under which a bundle holds a file's content, if the state is a file's."""
    match = _STATE.fullmatch(state)
    return f"blobs/{match['sha256']}" if match and match["sha256"] else None


def compile_shard(spec: ShardSpec) -> None:
    with spec.bundle.open("rb") as stream:
        bundle = {entry.path: b"".join(entry.chunks) for entry in tar_entries(stream)}

    def compiled() -> Iterator[Entry]:
        for name in sorted(name for name in bundle if name.startswith("units/")):
            yield file_entry(name, bundle[name])
            built = _compile(spec, read_unit(bundle[name], spec.origin), bundle)
            yield file_entry(f"objects/{Path(name).stem}.o", built)

    write_tar(spec.output, compiled())


def _compile(spec: ShardSpec, unit: Unit, bundle: Mapping[str, bytes]) -> bytes:
    """Runs the command in a pristine root to which only the unit's inputs are applied."""
    with Store(load_settings()) as store:
        root = BuildRoot(store, spec.root, spec.origin)
        command = [*_restore(root, unit, bundle), *unit.command]
        result = root.sandbox(unit.env, unit.cwd).run(command)
        fix = (
            "fix the source with a patch. If it compiles without shards, "
            "list it under `build.unsharded`. Finished shards stay cached."
        )
        root.check(result, f"{spec.origin}: {unit.source} does not compile", fix)
        if built := output_file(root.folder, unit.output.removeprefix(f"{BUILD}/")):
            return built.read_bytes()
    raise UserError(f"{spec.origin}: compiling {unit.source} did not write {unit.output}.", fix)


def _restore(root: BuildRoot, unit: Unit, bundle: Mapping[str, bytes]) -> list[str]:
    """Writes the inputs. Returns a prefix for the command, which removes the absent ones."""
    root.trees.append(root.scratch / "changes")
    tmp = TreeWriter(root.tmp)
    writers = {f"{BUILD}/": root.writer, "/tmp/": tmp, "/": TreeWriter(root.trees[-1])}
    absent = []
    for path, state in sorted(unit.inputs.items()):
        top = next(top for top in writers if path.startswith(top))
        if state == "absent":
            absent.append(path.encode(errors="surrogateescape"))
        else:
            writers[top].write([_entry(path.removeprefix(top), state, bundle)])
    if not absent:
        return []
    tmp.write([file_entry(_ABSENT_LIST, b"\0".join(absent))])
    return ["/bin/sh", "-c", _REMOVE_ABSENT, "verlforge"]


def _entry(path: str, state: str, bundle: Mapping[str, bytes]) -> Entry:
    if blob := blob_of(state):
        return file_entry(path, bundle[blob], 0o755 if state.startswith("program:") else 0o644)
    if state == "folder":
        return Entry(path, Kind.FOLDER, 0o755)
    return Entry(path, Kind.SYMLINK, target=state.removeprefix("link:"))


if __name__ == "__main__":
    run_action(compile=compile_shard)
