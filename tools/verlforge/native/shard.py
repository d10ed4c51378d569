"""Compiles one bundle. A program of its own, so that few edits to verlforge recompile a kernel."""

import dataclasses
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from verlforge.archive.entry import Entry, Kind, file_entry, tar_entries
from verlforge.archive.tar import tar_chunks
from verlforge.core.action import Spec, run_action
from verlforge.core.errors import UserError
from verlforge.core.host.settings import load_settings
from verlforge.native.build_root import BUILD, BuildRoot
from verlforge.sandbox.store import Store

_SHOWN_LINES = 80
_KILLED = 137


def compile_shard(spec: Spec) -> None:
    with Path(spec["bundle"]).open("rb") as stream:
        bundle = {entry.path: b"".join(entry.chunks) for entry in tar_entries(stream)}

    def compiled() -> Iterator[Entry]:
        for name in sorted(name for name in bundle if name.startswith("units/")):
            yield file_entry(name, bundle[name])
            built = _compile(spec, json.loads(bundle[name]), bundle)
            yield file_entry(f"objects/{Path(name).stem}.o", built)

    with Path(spec["output"]).open("wb") as output:
        output.writelines(tar_chunks(compiled()))


def _compile(spec: Spec, unit: Mapping[str, Any], bundle: Mapping[str, bytes]) -> bytes:
    """In a /build that has only the files which the unit was recorded to read."""
    with Store(load_settings()) as store:
        root = BuildRoot(store, spec)
        root.writer.write(_entry(path, state, bundle) for path, state in unit["inputs"].items())
        sandbox = dataclasses.replace(root.sandbox(unit["env"]), workdir=unit["cwd"])
        result = sandbox.run(unit["command"])
        if result.status == 0:
            return (root.folder / Path(unit["output"]).relative_to(BUILD)).read_bytes()
    lines = (result.stdout + result.stderr).splitlines()
    # Pages of warnings may come first, and the first error is the one to read.
    first = next((number for number, line in enumerate(lines) if "error" in line), 0)
    shown = lines[max(0, first - 5) :][:_SHOWN_LINES]
    killed = result.status == _KILLED or any("Killed" in line for line in lines)
    raise UserError(
        "\n    ".join(
            [f"{unit['source']} does not compile (exit status {result.status}):", *shown]
        ),
        f"it was killed, probably for lack of memory. Raise `build.memory_gb` in {root.origin}."
        if killed
        else f"mend the source with a patch in {root.origin}. Finished shards stay cached.",
    )


def _entry(path: str, state: str, bundle: Mapping[str, bytes]) -> Entry:
    inside = path.removeprefix(f"{BUILD}/")
    if state == "folder":
        return Entry(inside, Kind.FOLDER, 0o755)
    if state.startswith("link:"):
        return Entry(inside, Kind.SYMLINK, target=state.removeprefix("link:"))
    return file_entry(inside, bundle[f"blobs/{state}"])


if __name__ == "__main__":
    run_action(compile=compile_shard)
