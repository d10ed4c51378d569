"""The team's reward function. verl loads it as pkg://team_rewards."""

import polyleven
from anyascii import anyascii


def compute_score(solution_str: str, ground_truth: str, **_others: object) -> float:
    """Gives 1 for the right answer, and down to -1 the more edits an answer needs to be right."""
    answer = anyascii(solution_str).lower().strip(" .\n")
    edits: int = polyleven.distance(answer, ground_truth)
    return 1 - 2 * edits / max(len(answer), len(ground_truth))
