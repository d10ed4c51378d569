"""Chooses the shard that compiles each object."""

import hashlib
from collections.abc import Set


def place(outputs: Set[str], shards: int) -> dict[str, int]:
    """Places objects by their paths alone, so that an edit to a source moves nothing.

    With at least twice as many shards as objects, no two share. In a tighter fit the search for a
    free shard would be long, and one new object would move many others.
    """
    if 2 * len(outputs) > shards:
        return {output: _choice(output, 0, shards) for output in outputs}
    owners: dict[int, str] = {}
    waiting, attempt = sorted(outputs), 0
    # This goes in rounds, so that an object which lost its first choice cannot take another's.
    while waiting:
        for output in waiting:
            owners.setdefault(_choice(output, attempt, shards), output)
        waiting, attempt = sorted(set(waiting) - set(owners.values())), attempt + 1
    return {output: shard for shard, output in owners.items()}


def _choice(output: str, attempt: int, shards: int) -> int:
    return int(hashlib.sha256(f"{attempt} {output}".encode()).hexdigest(), 16) % shards
