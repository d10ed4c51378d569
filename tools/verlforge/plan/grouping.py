"""Decides which packages share a layer, so that one changed pin changes one layer."""

import zlib
from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from verlforge.core.errors import UserError
from verlforge.core.lockfile import LockedFile

MAX_LAYERS = 40
_GENERATED_LAYERS = 2  # dpkg's configuration, and the stack's own files and links.
_MAX_WITH_BASE = 124  # Docker mounts 125, and one more of ours follows a base's.
_ECOSYSTEMS = {"deb": "deb", "file": "native", "conda": "conda", "wheel": "wheel", "sdist": "wheel"}
"""By kind of file, bottom first."""
_HEAVY_BYTES = 50_000_000
_WHEEL_LAYERS = 6


def group_into_layers(
    files: Sequence[LockedFile],
    native_names: Collection[str],
    groups: Mapping[str, Sequence[str]],
    stack_file: Path,
    base_layers: int = 0,
    own_layers: int = 0,
) -> dict[str, list[LockedFile]]:
    """Layers by name, debs first. Each name starts with its ecosystem; none mixes two."""
    layers: dict[str, list[LockedFile]] = {}
    for file in files:
        layers.setdefault(_layer_of(file, native_names, groups), []).append(file)
    limit = min(MAX_LAYERS, _MAX_WITH_BASE - base_layers)
    if (count := len(layers) + _GENERATED_LAYERS + own_layers) > limit:
        raise UserError(
            f"{stack_file} needs {count} layers, and {limit} is the limit: {', '.join(layers)}"
            + (f", and {own_layers} for `copy` and `run`." if own_layers else "."),
            "put some of these packages together under `layers`"
            + (", or join steps of `run` with &&." if own_layers > 1 else "."),
        )
    ranks = list(_ECOSYSTEMS.values())
    order = sorted(layers, key=lambda name: (ranks.index(_ECOSYSTEMS[layers[name][0].kind]), name))
    return {name: layers[name] for name in order}


def _layer_of(
    file: LockedFile, native_names: Collection[str], groups: Mapping[str, Sequence[str]]
) -> str:
    ecosystem = _ECOSYSTEMS[file.kind]
    for group, patterns in groups.items():
        if any(fnmatchcase(file.name, pattern) for pattern in patterns):
            return f"{ecosystem}-{group}"
    if file.size >= _HEAVY_BYTES or (file.kind in ("sdist", "file") and file.name in native_names):
        return f"{ecosystem}-{file.name}"
    if ecosystem == "wheel":
        return f"wheels-{zlib.crc32(file.name.encode()) % _WHEEL_LAYERS}"
    return f"{ecosystem}s"
