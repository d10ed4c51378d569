"""Reads Bazel's compact execution log. The JSON one would cost the timed build many seconds."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import zstandard

# The numbers of the fields in Bazel's spawn.proto.
_SPAWN, _LABEL, _MNEMONIC, _CACHE_HIT, _METRICS = 7, 7, 8, 12, 18
_WALL_TIME, _START_TIME = 8, 20


@dataclass(frozen=True)
class Action:
    mnemonic: str
    target: str
    start: float
    """The time of day, after the wait for a free core."""
    seconds: float


def executed_actions(log: Path) -> list[Action]:
    """Leaves out the cache hits."""
    with zstandard.open(log, "rb") as compressed:
        stream = io.BytesIO(compressed.read())
    actions = []
    while (size := _varint(stream)) is not None:
        spawn = dict(_fields(dict(_fields(stream.read(size))).get(_SPAWN, b"")))
        if spawn and _CACHE_HIT not in spawn:
            times = dict(_fields(spawn.get(_METRICS, b"")))
            start, seconds = (_seconds(times.get(key, b"")) for key in (_START_TIME, _WALL_TIME))
            mnemonic, target = spawn[_MNEMONIC].decode(), spawn.get(_LABEL, b"").decode()
            actions.append(Action(mnemonic, target, start, seconds))
    return actions


def _seconds(message: bytes) -> float:
    parts = {number: int(digits) for number, digits in _fields(message)}
    return parts.get(1, 0) + parts.get(2, 0) / 1e9


def _fields(message: bytes) -> Iterator[tuple[int, bytes]]:
    """Gives each field of a protocol buffer, with integers as digits. The log has no floats."""
    stream = io.BytesIO(message)
    while key := _varint(stream):
        value = _varint(stream) or 0
        yield key >> 3, stream.read(value) if key & 7 else b"%d" % value


def _varint(stream: io.BytesIO) -> int | None:
    value = shift = 0
    while byte := stream.read(1):
        value, shift = value | (byte[0] & 0x7F) << shift, shift + 7
        if byte[0] < 0x80:
            return value
    return None
