"""Simulates a cold compile on more workers, from the times of one real build's actions."""

import heapq
from collections.abc import Sequence
from typing import Any

from dev.bench.execution_log import Action

_WORKERS = [2**power for power in range(1, 9)]


def simulated_schedule(actions: Sequence[Action], real_workers: int) -> dict[str, Any]:
    """Recording and replaying run alone. A free worker takes the next shard in the real order."""
    targets = {action.target for action in actions if action.mnemonic == "CompileShard"}
    build = sorted((a for a in actions if a.target in targets), key=lambda a: a.start)
    shards = [action.seconds for action in build if action.mnemonic == "CompileShard"]
    alone = [action for action in build if action.mnemonic != "CompileShard"]

    def seconds(workers: int) -> float:
        free_at = [0.0] * workers
        for shard in shards:
            heapq.heapreplace(free_at, free_at[0] + shard)
        return round(sum(action.seconds for action in alone) + max(free_at), 1)

    real = max(action.start + action.seconds for action in build) - build[0].start
    return {
        "seconds_by_workers": {str(workers): seconds(workers) for workers in _WORKERS},
        "real": {
            "workers": real_workers,
            "seconds": round(real, 1),
            "simulated_seconds": seconds(real_workers),
        },
        "other_actions": [[action.mnemonic, round(action.seconds, 1)] for action in alone],
        "shard_seconds": [round(shard, 1) for shard in shards],
    }
