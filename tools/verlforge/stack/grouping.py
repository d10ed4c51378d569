"""Decides which packages share a layer, so that one changed pin changes one layer."""

from __future__ import annotations

import zlib
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from verlforge.errors import UserError
from verlforge.lockfile import KINDS, LockedFile

MAX_LAYERS = 40
_GENERATED_LAYERS = 2  # dpkg's configuration, and the stack's own files and links.
_HEAVY_BYTES = 50_000_000
_WHEEL_LAYERS = 6


def group_into_layers(
    files: Sequence[LockedFile],
    native_names: Sequence[str],
    groups: Mapping[str, Sequence[str]],
    stack_file: Path,
) -> dict[str, list[LockedFile]]:
    """Layers by name, debs first. Each name starts with its ecosystem; none mixes two."""
    for group, patterns in groups.items():
        for pattern in patterns:
            if not any(fnmatchcase(file.name, pattern) for file in files):
                raise UserError(
                    f"{stack_file}: layers.{group}: '{pattern}' matches no package in the image.",
                    "remove it, or spell it as the lock spells the package's name.",
                )
    layers: dict[str, list[LockedFile]] = {}
    for file in files:
        layers.setdefault(_layer_of(file, native_names, groups), []).append(file)
    if len(layers) + _GENERATED_LAYERS > MAX_LAYERS:
        raise UserError(
            f"{stack_file} needs {len(layers) + _GENERATED_LAYERS} layers, and {MAX_LAYERS} is the "
            f"limit: {', '.join(layers)}.",
            "put some of these packages together under `layers`.",
        )
    order = sorted(layers, key=lambda name: (min(KINDS.index(layers[name][0].kind), 2), name))
    return {name: layers[name] for name in order}


def _layer_of(
    file: LockedFile, native_names: Sequence[str], groups: Mapping[str, Sequence[str]]
) -> str:
    ecosystem = "wheel" if file.kind == "sdist" else file.kind
    for group, patterns in groups.items():
        if any(fnmatchcase(file.name, pattern) for pattern in patterns):
            return f"{ecosystem}-{group}"
    if file.size >= _HEAVY_BYTES or (file.kind == "sdist" and file.name in native_names):
        return f"{ecosystem}-{file.name}"
    if ecosystem == "wheel":
        return f"wheels-{zlib.crc32(file.name.encode()) % _WHEEL_LAYERS}"
    return f"{ecosystem}s"
